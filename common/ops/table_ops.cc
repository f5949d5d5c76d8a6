// Ops on tables. All but `read` and `group_sum` exist only until lowering.
#include <algorithm>
#include <array>

#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/ops/lazy_table.h"
#include "common/ops/lowering.h"
#include "common/ops/shape_rules.h"

namespace insitu {
namespace {

// The last outputs of `group_sum`.
const std::array<std::pair<std::string_view, DType>, 3> kGroupColumns = {{
    {"count_low", DType::kInt64},
    {"count_high", DType::kInt64},
    {"partial", DType::kBool},
}};

Expr AsOperand(absl::StatusOr<LazyTable> table) {
  RETURN_IF_ERROR(table.status());
  return Operand{.table = std::make_shared<const LazyTable>(*std::move(table))};
}

absl::StatusOr<Operands> LowerTable(Lowering& lowering, const Operands&,
                                    const Attributes& attributes) {
  const auto* sites = attributes.Find<Strings>("sites");
  if (sites != nullptr && sites->empty()) return PlanError("`sites` is empty");
  ASSIGN_OR_RETURN(const Source source,
                   lowering.resolver()(attributes.Get<std::string>("dataset"),
                                       attributes.Get<Strings>("sites"),
                                       attributes.Get<Strings>("exclude")));
  return Single(AsOperand(LazyTable::Of(lowering.graph(), source)));
}

// A call whose first input is a table that can be worked on.
struct TableCall {
  Lowering& lowering;
  const LazyTable& table;
  const Operands& inputs;
  const Attributes& attributes;
};

Expr Select(const TableCall& call) {
  return AsOperand(call.table.Select(call.attributes.Get<Strings>("columns")));
}

Expr ColumnOf(const TableCall& call) {
  const auto name = call.attributes.Get<std::string>("name");
  ASSIGN_OR_RETURN(const ColumnSchema column, call.table.Describe(name));
  if (column.kind == ColumnKind::kString) {
    ASSIGN_OR_RETURN(Operand text, call.table.Exact(call.lowering, name));
    if (!column.arrow_type.empty()) text.text_column = name;
    return text;
  }
  ASSIGN_OR_RETURN(Operand vector, call.table.Vector(call.lowering, name));
  vector.boolean_column = column.kind == ColumnKind::kBool;
  return vector;
}

Expr ToArray(const TableCall& call) {
  return call.table.Matrix(call.lowering, call.table.ColumnNames());
}

Expr Filter(const TableCall& call) {
  return AsOperand(call.table.Filter(call.lowering, call.inputs[1]));
}

absl::StatusOr<LazyTable> DropMissing(const TableCall& call,
                                      const Strings& names) {
  return call.table.Filter(call.lowering,
                           call.table.Complete(call.lowering, names));
}

Expr Dropna(const TableCall& call) {
  return AsOperand(DropMissing(
      call, call.attributes.Get("columns", call.table.ColumnNames())));
}

Expr Assign(const TableCall& call) {
  return AsOperand(call.table.Assign(
      call.lowering, call.attributes.Get<std::string>("name"), call.inputs[1]));
}

Expr Count(const TableCall& call) {
  return call.lowering.Call("size", {call.table.Complete(call.lowering, {})});
}

// A column to add up: exact, with zero for missing.
Expr Addend(Lowering& lowering, const LazyTable& table, ColumnSchema& column) {
  RETURN_IF_ERROR(CheckRead({column}, {ReadForm::kVector, {column.name}}));
  ASSIGN_OR_RETURN(Operand values, table.Exact(lowering, column.name));
  const bool is_float = IsFloat(lowering.type(values).dtype);
  column = {column.name, is_float ? ColumnKind::kFloat : ColumnKind::kInteger};
  if (!is_float) return values;
  return lowering.Call(
      "where", {lowering.Call("isnan", {values}), lowering.Integer(0), values});
}

Expr GroupSum(const TableCall& call) {
  Lowering& lowering = call.lowering;
  const auto keys = call.attributes.Get<Strings>("keys");
  if (keys.empty()) return PlanError("needs at least one key");
  ASSIGN_OR_RETURN(const LazyTable table, DropMissing(call, keys));

  std::vector<ColumnValues> columns;
  Operands inputs;
  for (const std::string& name : keys) {
    ASSIGN_OR_RETURN(columns.emplace_back().schema, table.Describe(name));
    ASSIGN_OR_RETURN(inputs.emplace_back(), table.Exact(lowering, name));
  }
  for (const std::string& name : call.attributes.Get<Strings>("columns")) {
    ASSIGN_OR_RETURN(columns.emplace_back().schema, table.Describe(name));
    ASSIGN_OR_RETURN(inputs.emplace_back(),
                     Addend(lowering, table, columns.back().schema));
  }
  for (const auto& [name, dtype] : kGroupColumns) {
    columns.push_back(
        {{std::string(name),
          dtype == DType::kBool ? ColumnKind::kBool : ColumnKind::kInteger}});
  }
  ASSIGN_OR_RETURN(
      const Operands outputs,
      lowering.EmitAll("group_sum", inputs, {{"key_count", std::ssize(keys)}}));
  for (size_t i = 0; i < columns.size(); ++i) {
    columns[i].values = outputs[i].value;
    for (size_t earlier = 0; earlier < i; ++earlier) {
      if (columns[earlier].schema.name != columns[i].schema.name) continue;
      return PlanError("the result would have two columns named `",
                       columns[i].schema.name,
                       "`; give one another name with assign()");
    }
  }
  return AsOperand(LazyTable::Finished(std::move(columns)));
}

// Inputs: the keys, then the addends. Outputs: one for each input, then
// kGroupColumns.
absl::StatusOr<TensorTypes> InferGroupSum(const OpCall& call) {
  const auto key_count = call.attributes.Get<int64_t>("key_count");
  if (key_count < 1 || key_count > std::ssize(call.inputs)) {
    return PlanError("`key_count` must be from 1 to the number of inputs");
  }
  const Shape& first = call.inputs[0].shape;
  TensorTypes outputs;
  for (const TensorType& input : call.inputs) {
    if (input.dtype != DType::kString || std::ssize(outputs) >= key_count) {
      RETURN_IF_ERROR(
          CheckDType(input.dtype, {DType::kFloat64, DType::kInt64}));
    }
    if (input.rank() != 1) return PlanError("takes vectors");
    if (input.shape != first) {
      return MismatchError(first[0], input.shape[0], first, input.shape);
    }
    outputs.push_back({input.dtype, {kUnknownDim}});
  }
  for (const auto& [name, dtype] : kGroupColumns) {
    outputs.push_back({dtype, {kUnknownDim}});
  }
  return outputs;
}

AxisRule GroupSumRule(const OpCall& call, int /*input*/, int /*axis*/) {
  AxisRule rule = {.kind = AxisRule::Kind::kReduce};
  rule.aligned.assign(call.inputs.size(), 0);
  return rule;
}

OpDef TableOp(std::string_view name, Expr (*apply)(const TableCall&),
              std::vector<AttributeSpec> attributes = {},
              std::vector<std::string_view> inputs = {"table"}) {
  auto lower = [=](Lowering& lowering, const Operands& in,
                   const Attributes& given) -> absl::StatusOr<Operands> {
    if (in[0].table->finished()) {
      return PlanError("a group sum is a finished result; compute it first");
    }
    return Single(apply({lowering, *in[0].table, in, given}));
  };
  return {.name = name,
          .inputs = std::move(inputs),
          .attributes = std::move(attributes),
          .takes_table = true,
          .lower = lower};
}

}  // namespace

void DeclareTableOps(std::vector<OpDef>& ops) {
  const AttributeSpec dataset = {"dataset", AttributeType::kString, true};
  const AttributeSpec columns = {"columns", AttributeType::kStrings, true};
  const AttributeSpec any_columns = {"columns", AttributeType::kStrings};
  const AttributeSpec name = {"name", AttributeType::kString, true};
  ops.push_back({
      .name = "table",
      .inputs = {},
      .attributes = {dataset,
                     {"sites", AttributeType::kStrings},
                     {"exclude", AttributeType::kStrings}},
      .lower = LowerTable,
  });
  ops.push_back(TableOp("table.select", Select, {columns}));
  ops.push_back(TableOp("table.column", ColumnOf, {name}));
  ops.push_back(TableOp("table.to_array", ToArray));
  ops.push_back(TableOp("table.filter", Filter, {}, {"table", "mask"}));
  ops.push_back(TableOp("table.dropna", Dropna, {any_columns}));
  ops.push_back(TableOp("table.assign", Assign, {name}, {"table", "values"}));
  ops.push_back(TableOp("table.count", Count));
  ops.push_back(TableOp("table.group_sum", GroupSum,
                        {{"keys", AttributeType::kStrings, true}, columns}));

  ops.push_back({
      .name = "read",
      .inputs = {},
      .attributes = {dataset, {"form", AttributeType::kString, true}, columns},
      .lower = [](Lowering&, const Operands&,
                  const Attributes&) -> absl::StatusOr<Operands> {
        return PlanError("belongs in stages; programs use `table`");
      },
      .reads_dataset = true,
  });
  ops.push_back({
      .name = "group_sum",
      .inputs = {"keys_then_addends"},
      .attributes = {{"key_count", AttributeType::kInt, true}},
      .variadic_inputs = true,
      .variadic_outputs = true,
      .infer = InferGroupSum,
      .axis_rule = GroupSumRule,
      .disclosure = [](const OpCall&) { return Disclosure{.cells = true}; },
  });
}

}  // namespace insitu
