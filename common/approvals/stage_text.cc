#include "common/approvals/stage_text.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "common/approvals/approval_hash.h"
#include "common/approvals/expressions.h"
#include "common/base/errors.h"
#include "common/base/sha256.h"
#include "common/ops/shape_rules.h"
#include "common/program/id_table.h"
#include "common/program/instruction.h"
#include "common/program/stage_digests.h"

namespace insitu {
namespace {

constexpr size_t kMaxStageTextBytes = 256 << 10;
// A longer expression gets a line of its own; a much shorter one is repeated.
constexpr size_t kMaxInlineBytes = 72;
constexpr size_t kMaxRepeatedBytes = 24;
constexpr int64_t kMaxElementsListed = 1000;
constexpr size_t kMaxClaimBytes = 256;

// Ops without a step, a kink or an edge beyond which they give NaN. An open
// input that meets any other op gets a caution, so a new op errs on that side.
constexpr auto kSmoothOps = std::to_array<std::string_view>(
    {"add",         "subtract",    "multiply", "divide",
     "reciprocal",  "negative",    "positive", "square",
     "exp",         "exp2",        "expm1",    "logaddexp",
     "sin",         "cos",         "arctan",   "sinh",
     "cosh",        "tanh",        "arcsinh",  "matmul",
     "sum",         "moments",     "size",     "transpose",
     "reshape",     "concatenate", "slice",    "broadcast_like",
     "broadcast_to"});

// For a reduction of which more leaves than its first output. Otherwise empty.
std::string_view ContentsOfState(const OpDef& op) {
  if (op.name == "linalg.triangle") return "a square root of the Gram matrix";
  if (op.name == "moments") {
    return "each column's count, mean and sum of squared deviations";
  }
  if (op.name == "group_sum") {
    return "the keys, sums and row count of each group that is large enough";
  }
  if (op.name == "group_moments") {
    return "the keys and row count of each group that is large enough, with "
           "each column's sum, count, mean and sum of squared deviations";
  }
  if (op.name == "cells.count") {
    return "the row count of each cell that is large enough, and a flag for "
           "each other";
  }
  if (op.name == "cells.sum") {
    return "the sums and row count of each cell that is large enough, and a "
           "flag for each other";
  }
  if (op.name == "cells.moments") {
    return "the row count of each cell that is large enough, with each "
           "column's count, mean and sum of squared deviations, and a flag for "
           "each other";
  }
  if (op.name == "quantile.count" || op.name == "survival.count") {
    return "exact counts, even of single rows";
  }
  if (op.name == "survival.cox") {
    return "the log likelihood, score, information matrix and number of events";
  }
  return "";
}

bool IsFilter(const DecodedCall& call, const v1::Instruction& instruction) {
  return call.op->name == "compress" && instruction.inputs_size() == 2;
}

// Whether the call is plain arithmetic on that input, or only moves it about.
bool IsSmoothIn(const DecodedCall& call, int input) {
  const std::string_view op = call.op->name;
  if (call.attributes.Get<bool>("skip_nan")) return false;
  if (op == "compress" || op == "take") return input == 0;
  if (op == "where") return input > 0;
  if (op == "astype") {
    return call.attributes.Get("dtype", DType::kBool) == DType::kFloat64;
  }
  return std::ranges::count(kSmoothOps, op) > 0;
}

bool IsWholeNumber(const Tensor& literal) {
  const std::optional<std::string> text = ElementsText(literal, 1);
  return text && std::ranges::all_of(*text, absl::ascii_isdigit);
}

// As CallExpression, whose form is hashed, but with the row axis by name.
Expression ReadableCall(const DecodedCall& call,
                        std::vector<Expression> inputs) {
  const auto* shape = call.attributes.Find<Ints>("shape");
  if ((call.op->name != "reshape" && call.op->name != "broadcast_to") ||
      shape == nullptr || call.attributes.entries().size() > 1) {
    return CallExpression(*call.op, call.attributes, inputs);
  }
  const auto append = [](std::string* out, int64_t length) {
    *out += length == kRowAxisMarker ? "rows" : absl::StrCat(length);
  };
  inputs.push_back(
      {absl::StrCat("shape=[", absl::StrJoin(*shape, ", ", append), "]")});
  return CallExpression(*call.op, {}, inputs);
}

class StageWriter {
 public:
  StageWriter(const v1::Stage& stage, Literals literals)
      : stage_(stage), literals_(literals) {}

  absl::StatusOr<std::string> Write(absl::Span<const CoveredInput> inputs,
                                    absl::Span<const TensorType> output_types) {
    RETURN_IF_ERROR(Survey(WholeNumbersAmong(inputs)));
    for (int i = 0; i < stage_.inputs_size(); ++i) {
      RETURN_IF_ERROR(AddInput(stage_.inputs(i).id(), inputs[i]));
    }
    for (int i = 0; i < stage_.instructions_size(); ++i) {
      RETURN_IF_ERROR(AddCall(calls_[i], stage_.instructions(i)));
    }
    for (int i = 0; i < stage_.outputs_size(); ++i) {
      RETURN_IF_ERROR(
          AddOutput(stage_.outputs(i).id(),
                    i < std::ssize(output_types) ? &output_types[i] : nullptr));
    }
    for (const auto& [dataset, columns] : columns_) {
      RETURN_IF_ERROR(AddLine(
          reads_,
          absl::StrCat(
              dataset, ": ",
              columns.empty() ? "no column" : absl::StrJoin(columns, ", "))));
    }
    for (const std::string& model : stage_.models()) {
      RETURN_IF_ERROR(
          AddLine(models_, IsSha256Hex(model) ? model : QuotedText(model)));
    }
    return absl::StrCat(
        Section("Reads", reads_),
        Section("Runs ONNX models, by SHA-256", models_),
        Section("Fixed values", fixed_),
        Section("Open inputs, whose values the analyst may choose freely",
                open_),
        Section("Steps", steps_),
        Section("Would leave, each with the number of rows behind it",
                leaves_));
  }

 private:
  struct Written {
    Expression expression;
    std::string rows;  // Empty for a value that does not come from rows.
    bool may_reduce = false;
    std::string_view contents;
  };

  static std::string Section(std::string_view title, const Strings& lines) {
    if (lines.empty()) return "";
    return absl::StrCat(title, ":\n  ", absl::StrJoin(lines, "\n  "), "\n");
  }

  // All text passes through here, or is at most kMaxInlineBytes long.
  absl::Status AddLine(Strings& section, std::string line) {
    bytes_ += line.size();
    section.push_back(std::move(line));
    if (bytes_ <= kMaxStageTextBytes) return absl::OkStatus();
    return absl::ResourceExhaustedError("the stage is too large to show");
  }

  // None if literals are hidden, since the text must not depend on them.
  absl::flat_hash_set<uint64_t> WholeNumbersAmong(
      absl::Span<const CoveredInput> inputs) const {
    absl::flat_hash_set<uint64_t> ids;
    if (literals_ == Literals::kHidden) return ids;
    for (int i = 0; i < stage_.inputs_size(); ++i) {
      if (inputs[i].literal != nullptr && IsWholeNumber(*inputs[i].literal)) {
        ids.insert(stage_.inputs(i).id());
      }
    }
    return ids;
  }

  // Finds, from the outputs back, how each value is used.
  absl::Status Survey(const absl::flat_hash_set<uint64_t>& whole_numbers) {
    for (const v1::Instruction& instruction : stage_.instructions()) {
      ASSIGN_OR_RETURN(calls_.emplace_back(), DecodeCall(instruction));
    }
    for (const v1::Stage::Output& output : stage_.outputs()) {
      released_.insert(output.id());
    }
    for (int i = stage_.instructions_size(); i-- > 0;) {
      const v1::Instruction& instruction = stage_.instructions(i);
      const OpDef* later = nullptr;
      for (uint64_t id : instruction.outputs()) {
        if (const OpDef* op = RoughOpAfter(id)) later = op;
      }
      const bool is_polynomial = calls_[i].op->name == "power" &&
                                 instruction.inputs_size() == 2 &&
                                 whole_numbers.contains(instruction.inputs(1));
      for (int input = 0; input < instruction.inputs_size(); ++input) {
        const uint64_t id = instruction.inputs(input);
        const OpDef* rough = is_polynomial || IsSmoothIn(calls_[i], input)
                                 ? later
                                 : calls_[i].op;
        if (rough != nullptr) rough_op_after_[id] = rough;
        // A mask is written once, however many columns it filters.
        if (input == 0 || !IsFilter(calls_[i], instruction)) ++uses_[id];
      }
    }
    return absl::OkStatus();
  }

  // An op that the value reaches and that is not smooth in it, or null.
  const OpDef* RoughOpAfter(uint64_t id) const {
    const auto found = rough_op_after_.find(id);
    return found == rough_op_after_.end() ? nullptr : found->second;
  }

  // Empty if the open input meets nothing but smooth arithmetic.
  std::string CautionFor(uint64_t id, const TensorType& type) const {
    const OpDef* op = RoughOpAfter(id);
    if (op == nullptr && IsFloat(type.dtype)) return "";
    // Integers wrap around, and arithmetic on booleans is logic.
    return absl::StrCat(
        "\n    CAUTION: it ",
        op != nullptr ? absl::StrCat("feeds `", op->name, "`") : "is no float",
        ", so it may act as a filter that the analyst can move at will.");
  }

  absl::StatusOr<std::string> LiteralText(const CoveredInput& input) {
    const std::string type = TypeText(input.type);
    std::string about = type;
    if (literals_ == Literals::kShown) {
      const std::optional<std::string> elements =
          ElementsText(*input.literal, kMaxElementsListed);
      if (elements && elements->size() <= kMaxRepeatedBytes) return *elements;
      ASSIGN_OR_RETURN(const std::string digest, TensorDigest(*input.literal));
      about = absl::StrCat(
          type, " ",
          elements.value_or(absl::StrCat("that is NOT SHOWN; its digest is ",
                                         absl::BytesToHexString(digest))));
    }
    std::string name = absl::StrCat("fixed#", fixed_.size() + 1);
    RETURN_IF_ERROR(AddLine(fixed_, absl::StrCat(name, " = ", about)));
    return name;
  }

  absl::Status AddInput(uint64_t id, const CoveredInput& input) {
    if (input.literal != nullptr) {
      ASSIGN_OR_RETURN(const std::string text, LiteralText(input));
      return values_.Define(id, {{text}});
    }
    const std::string name = absl::StrCat("open#", open_.size() + 1);
    std::string line = absl::StrCat(name, " = any ", TypeText(input.type),
                                    CautionFor(id, input.type));
    if (literals_ == Literals::kShown) {
      absl::StrAppend(&line, "\n    The coordinator claims: ",
                      QuotedText(input.open->description(), kMaxClaimBytes),
                      ", formula ",
                      ShortHash(absl::BytesToHexString(input.open->formula())));
    }
    RETURN_IF_ERROR(AddLine(open_, std::move(line)));
    return values_.Define(id, {{name}});
  }

  // Gives `rows` a name of its own for each filter, the first time.
  absl::StatusOr<std::string> FilteredRows(const std::string& rows,
                                           const Expression& mask) {
    const std::string rule = absl::StrCat(rows, " where ", mask.text);
    auto [entry, is_new] = row_sets_.try_emplace(
        rule, absl::StrCat("rows#", row_sets_.size() + 1));
    if (is_new) {
      RETURN_IF_ERROR(
          AddLine(steps_, absl::StrCat(entry->second, " = ", rule)));
    }
    return entry->second;
  }

  absl::StatusOr<std::string> NoteRead(const Attributes& attributes) {
    std::string dataset = NameText(attributes.Get<std::string>("dataset"));
    std::set<std::string>& columns = columns_[dataset];
    for (const std::string& name : attributes.Get<Strings>("columns")) {
      columns.insert(NameText(name));
    }
    // Or one long name would be copied for each value.
    if (dataset.size() <= kMaxInlineBytes) return dataset;
    return FilteredRows(dataset, {"every_row()"});
  }

  absl::Status AddCall(const DecodedCall& call,
                       const v1::Instruction& instruction) {
    std::vector<Expression> inputs;
    Written result = {.may_reduce = call.op->disclosure != nullptr,
                      .contents = ContentsOfState(*call.op)};
    for (uint64_t id : instruction.inputs()) {
      ASSIGN_OR_RETURN(Written input, values_.Find(id));
      if (result.rows.empty()) result.rows = std::move(input.rows);
      inputs.push_back(std::move(input.expression));
    }
    if (call.op->reads_dataset) {
      ASSIGN_OR_RETURN(result.rows, NoteRead(call.attributes));
    }
    // Ops treat each row alone, so filtering a value changes only its rows.
    if (IsFilter(call, instruction)) {
      ASSIGN_OR_RETURN(result.rows, FilteredRows(result.rows, inputs[1]));
      result.expression = inputs[0];
    } else {
      result.expression = ReadableCall(call, std::move(inputs));
    }
    return Define(*call.op, instruction, std::move(result));
  }

  absl::Status Define(const OpDef& op, const v1::Instruction& instruction,
                      Written result) {
    int uses = 0;
    for (uint64_t id : instruction.outputs()) uses += uses_[id];
    const size_t length = result.expression.text.size();
    if (length > (uses > 1 ? kMaxRepeatedBytes : kMaxInlineBytes)) {
      std::string name = absl::StrCat("value#", ++named_values_);
      RETURN_IF_ERROR(
          AddLine(steps_, absl::StrCat(name, " = ", result.expression.text)));
      result.expression = {std::move(name)};
    }
    for (int i = 0; i < instruction.outputs_size(); ++i) {
      Written output = result;
      // A reduction leaves whole, under the id of its first output.
      if (!result.may_reduce || !released_.contains(instruction.outputs(i))) {
        output.expression = OutputExpression(op, result.expression, i,
                                             instruction.outputs_size());
      }
      RETURN_IF_ERROR(values_.Define(instruction.outputs(i), output));
    }
    return absl::OkStatus();
  }

  absl::Status AddOutput(uint64_t id, const TensorType* type) {
    ASSIGN_OR_RETURN(const Written value, values_.Find(id));
    std::string_view relation = " over ";
    std::string what(value.contents);
    if (type != nullptr ? RowAxisOf(type->shape) >= 0 : !value.may_reduce) {
      relation = " for EVERY ROW of ";
      what.clear();
    } else if (type == nullptr) {
      // Only types tell whether the axis that it reduces is that of the rows.
      relation = " from ";
      if (!what.empty()) what.insert(0, "if it reduces the rows, ");
    }
    if (what.empty() && type != nullptr) what = TypeText(*type);
    return AddLine(leaves_,
                   absl::StrCat(value.expression.text, relation, value.rows,
                                what.empty() ? "" : " -> ", what));
  }

  const v1::Stage& stage_;
  const Literals literals_;
  std::vector<DecodedCall> calls_;
  absl::flat_hash_map<uint64_t, int> uses_;
  absl::flat_hash_map<uint64_t, const OpDef*> rough_op_after_;
  absl::flat_hash_set<uint64_t> released_;
  IdTable<Written> values_;
  absl::flat_hash_map<std::string, std::string> row_sets_;
  std::map<std::string, std::set<std::string>> columns_;  // By dataset.
  int named_values_ = 0;
  size_t bytes_ = 0;
  Strings reads_;
  Strings models_;
  Strings fixed_;
  Strings open_;
  Strings steps_;
  Strings leaves_;
};

}  // namespace

absl::StatusOr<std::string> StageText(
    const v1::RunStage& request, absl::Span<const Tensor> inputs,
    Literals literals, absl::Span<const TensorType> output_types) {
  ASSIGN_OR_RETURN(const std::vector<CoveredInput> covered,
                   CoveredInputs(request, inputs));
  return StageWriter(request.stage(), literals).Write(covered, output_types);
}

}  // namespace insitu
