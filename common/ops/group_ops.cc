// Statistics by group.
#include "common/base/errors.h"
#include "common/ops/cells.h"
#include "common/ops/shape_rules.h"
#include "common/ops/table_ops.h"

namespace insitu {
namespace {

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
  ASSIGN_OR_RETURN(const LazyTable table,
                   call.table.DropMissing(lowering, keys));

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
  for (const auto& [name, dtype] : kCountColumns) {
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
// kCountColumns.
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
  for (const auto& [name, dtype] : kCountColumns) {
    outputs.push_back({dtype, {kUnknownDim}});
  }
  return outputs;
}

}  // namespace

void DeclareGroupOps(std::vector<OpDef>& ops) {
  ops.push_back(TableOp("table.group_sum", GroupSum,
                        {{"keys", AttributeType::kStrings, true},
                         {"columns", AttributeType::kStrings, true}}));
  ops.push_back({
      .name = "group_sum",
      .inputs = {"keys_then_addends"},
      .attributes = {{"key_count", AttributeType::kInt, true}},
      .variadic_inputs = true,
      .variadic_outputs = true,
      .infer = InferGroupSum,
      .axis_rule = ReduceFirstAxes,
      .disclosure = [](const OpCall&) { return Disclosure{.cells = true}; },
  });
}

}  // namespace insitu
