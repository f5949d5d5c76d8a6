#include "common/ops/times.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <string>

#include "absl/strings/str_split.h"
#include "common/base/errors.h"
#include "common/ops/elementwise_ops.h"
#include "common/ops/shape_rules.h"

namespace insitu {
namespace {

// What an op may do with times. A letter stands for an input or the result: `t`
// for a date or timestamp, `d` for a duration, `n` for anything else.
struct TimeRule {
  std::string_view ops;
  std::string_view signatures;
};

constexpr TimeRule kTimeRules[] = {
    {"less less_equal greater greater_equal equal not_equal", "tt>n dd>n"},
    {"isnan size", "t>n d>n"},
    {"add", "td>t dt>t dd>d"},
    {"subtract", "tt>d td>t dd>d"},
    {"multiply", "dn>d nd>d"},
    {"divide", "dd>n dn>d"},
    {"floor_divide", "dd>n"},
    {"negative absolute", "d>d"},
    {"minimum maximum fmin fmax column.fillna", "tt>t dd>d"},
    {"min max nanmin nanmax", "t>t d>d"},
    {"where", "ntt>t ndd>d"},
    {"compress", "tn>t dn>d"},
};

char LetterOf(const Operand& operand) {
  if (!operand.time_kind) return 'n';
  return operand.time_kind == kDuration ? 'd' : 't';
}

// The letter of the result, if a rule allows the call.
std::optional<char> ResultLetter(std::string_view op, const Operands& inputs) {
  std::string given;
  for (const Operand& input : inputs) given += LetterOf(input);
  given += '>';
  for (const TimeRule& rule : kTimeRules) {
    for (std::string_view name : absl::StrSplit(rule.ops, ' ')) {
      if (name != op) continue;
      for (std::string_view signature : absl::StrSplit(rule.signatures, ' ')) {
        if (signature.starts_with(given)) return signature.back();
      }
    }
  }
  return std::nullopt;
}

Expr MarkedAs(Expr x, ColumnKind time_kind) {
  RETURN_IF_ERROR(x.status());
  return Operand{.value = x->value, .time_kind = time_kind};
}

// From days for a date, and from microseconds otherwise.
Expr TimesOfNumbers(Lowering& lowering, const Expr& numbers, ColumnKind kind) {
  Expr times = lowering.Cast(numbers, DType::kFloat64);
  if (kind == ColumnKind::kDate) {
    times = lowering.Call("multiply", {lowering.Call("floor", {times}),
                                       lowering.Float(kMicrosecondsPerDay)});
  }
  return MarkedAs(times, kind);
}

OpDef MarkingOp(std::string_view name, ColumnKind kind) {
  return {.name = name,
          .lower = [kind](Lowering& lowering, const Operands& in,
                          const Attributes&) -> absl::StatusOr<Operands> {
            if (in[0].time_kind) return NotANumberError(*in[0].time_kind);
            return Single(TimesOfNumbers(lowering, in[0], kind));
          }};
}

// A primitive from elements of one type to float64.
OpDef TimePrimitive(std::string_view name, DType input) {
  return {.name = name,
          .infer = [input](const OpCall& call) -> absl::StatusOr<TensorTypes> {
            RETURN_IF_ERROR(CheckDType(call.inputs[0].dtype, {input}));
            return BroadcastResult(call, DType::kFloat64);
          },
          .axis_rule = BroadcastRule,
          .element_flow = ElementFlow::kElementwise,
          .gives_missing = true};
}

OpDef CalendarOp(std::string_view name) {
  OpDef op = TimePrimitive(name, DType::kFloat64);
  op.lower = [name](Lowering& lowering, const Operands& in,
                    const Attributes&) -> absl::StatusOr<Operands> {
    if (LetterOf(in[0]) != 't') {
      return PlanError("needs dates or timestamps");
    }
    return lowering.EmitAll(name, in);
  };
  return op;
}

}  // namespace

absl::Status NotANumberError(ColumnKind time_kind) {
  if (time_kind == kDuration) {
    return PlanError(
        "a duration is not a number. Take its `.dt.days`, or divide it by "
        "another duration, such as np.timedelta64(1, \"D\")");
  }
  return PlanError(
      "a date or timestamp is not a number. Compare it with a date, add a "
      "duration to it, take `.dt.year`, or subtract a date and take "
      "`.dt.days`");
}

Expr InstantsOfIntegers(Lowering& lowering, const Expr& integers,
                        const Expr& complete, ColumnKind kind) {
  const Operand missing =
      lowering.Float(std::numeric_limits<double>::quiet_NaN());
  return TimesOfNumbers(
      lowering, lowering.Call("where", {complete, integers, missing}), kind);
}

Expr IntegersOfInstants(Lowering& lowering, const Operand& instants) {
  Expr numbers = Operand{instants.value};
  if (instants.time_kind == ColumnKind::kDate) {
    numbers =
        lowering.Call("divide", {numbers, lowering.Float(kMicrosecondsPerDay)});
  }
  return lowering.Cast(
      lowering.Call("rint", {lowering.Call("column.fillna",
                                           {numbers, lowering.Integer(0)})}),
      DType::kInt64);
}

absl::StatusOr<std::vector<ColumnValues>> TimesAsTable(Lowering& lowering,
                                                       const Operand& times) {
  const ColumnKind kind = times.time_kind.value_or(kDuration);
  if (kind == kDuration) return NotANumberError(kind);
  const int rank = lowering.type(times).rank();
  if (rank > 1) return PlanError("dates can be returned only as a vector");
  ASSIGN_OR_RETURN(
      const Operand vector,
      rank == 0 ? MarkedAs(lowering.Reshape(times, {1}), kind) : times);
  ASSIGN_OR_RETURN(const Operand values, IntegersOfInstants(lowering, vector));
  ASSIGN_OR_RETURN(const Operand missing, lowering.Call("isnan", {vector}));
  return std::vector<ColumnValues>{
      {{rank == 0 ? "scalar" : "vector", kind}, values.value, missing.value}};
}

bool KnowsOfTimes(const OpDef& op) {
  return op.takes_table || op.name.starts_with("time.");
}

absl::StatusOr<Operands> ApplyToTimes(Lowering& lowering, const OpDef& op,
                                      Operands inputs,
                                      const Attributes& attributes) {
  const ColumnKind first =
      std::ranges::find_if(inputs, [](const Operand& input) {
        return input.time_kind.has_value();
      })->time_kind.value_or(kDuration);
  for (Operand& input : inputs) {
    if (first == kDuration || lowering.type(input).dtype != DType::kString) {
      continue;
    }
    ASSIGN_OR_RETURN(input, lowering.Call("time.parse", {input}));
  }
  const std::optional<char> letter = ResultLetter(op.name, inputs);
  if (!letter && op.name.ends_with("divide") && LetterOf(inputs[0]) == 'n') {
    return PlanError(
        "needs a duration, such as the difference of two dates, and not a "
        "number");
  }
  if (!letter) return NotANumberError(first);
  ColumnKind instant = ColumnKind::kDate;
  for (Operand& input : inputs) {
    if (input.time_kind && input.time_kind != ColumnKind::kDate) {
      instant = ColumnKind::kTimestamp;
    }
    input.time_kind.reset();
  }
  ASSIGN_OR_RETURN(Operands outputs, lowering.Apply(op, inputs, attributes));
  if (letter == 'n') return outputs;
  return Single(MarkedAs(outputs[0], letter == 't' ? instant : kDuration));
}

void DeclareTimeOps(std::vector<OpDef>& ops) {
  ops.push_back(MarkingOp("time.date", ColumnKind::kDate));
  ops.push_back(MarkingOp("time.timestamp", ColumnKind::kTimestamp));
  ops.push_back(MarkingOp("time.duration", kDuration));
  for (std::string_view name : {"time.year", "time.month", "time.day"}) {
    ops.push_back(CalendarOp(name));
  }
  ops.push_back(TimePrimitive("time.parse", DType::kString));
  ops.back().lower = [](Lowering& lowering, const Operands& in,
                        const Attributes&) {
    return Single(
        MarkedAs(lowering.Emit("time.parse", {in[0]}), ColumnKind::kTimestamp));
  };
}

}  // namespace insitu
