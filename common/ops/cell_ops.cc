// Ops that put each row in one of a fixed number of cells, and add up by cell.
#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/ops/cells.h"
#include "common/ops/lowering.h"
#include "common/ops/shape_rules.h"

namespace insitu {
namespace {

// Inputs: the cells, and for `cells.sum` the values.
absl::StatusOr<TensorTypes> InferCellSums(const OpCall& call) {
  for (const TensorType& input : call.inputs) {
    RETURN_IF_ERROR(CheckDType(input.dtype, {DType::kFloat64}));
  }
  const Shape& rows = call.inputs[0].shape;
  if (rows.size() != 1) return PlanError("`cell` must be a vector");
  const auto cells = call.attributes.Get<int64_t>("cells");
  TensorTypes outputs;
  int64_t width = 0;
  if (call.inputs.size() > 1) {
    const Shape& values = call.inputs[1].shape;
    if (values.size() != 2 || values[1] < 0) {
      return PlanError("`values` must be a matrix with its rows in front");
    }
    if (values[0] != rows[0]) {
      return MismatchError(rows[0], values[0], rows, values);
    }
    width = values[1];
    outputs.push_back({DType::kFloat64, {cells, width}});
  }
  RETURN_IF_ERROR(CheckCellCount(cells, width));
  for (const auto& [name, dtype] : kCountColumns) {
    outputs.push_back({dtype, {cells}});
  }
  return outputs;
}

// Inputs: an array of any shape, and a vector to look its elements up in.
absl::StatusOr<TensorTypes> InferLookup(const OpCall& call) {
  RETURN_IF_ERROR(CheckSameDTypes(call.inputs));
  const TensorType& table = call.inputs[1];
  if (table.rank() != 1 || table.shape[0] > kMaxCells + 1) {
    return PlanError("its second input must be a vector of at most ",
                     kMaxCells + 1, " elements");
  }
  return TensorTypes{{DType::kFloat64, call.inputs[0].shape}};
}

absl::StatusOr<TensorTypes> InferBin(const OpCall& call) {
  RETURN_IF_ERROR(CheckDType(call.inputs[0].dtype, {DType::kFloat64}));
  if (call.inputs[1].shape == Shape{0} || call.inputs[1].shape == Shape{1}) {
    return PlanError("needs at least two edges");
  }
  return InferLookup(call);
}

absl::StatusOr<TensorTypes> InferFind(const OpCall& call) {
  RETURN_IF_ERROR(
      CheckDType(call.inputs[0].dtype, {DType::kFloat64, DType::kString}));
  return InferLookup(call);
}

AxisRule LookupRule(const OpCall& /*call*/, int input, int axis) {
  if (input != 0) return {};
  return {AxisRule::Kind::kKeep, {axis, AxisRule::kNoAxis}, axis};
}

// Numbers of any type become float64.
auto LowerAsFloats(std::string_view op) {
  return [op](Lowering& lowering, Operands inputs,
              const Attributes& attributes) -> absl::StatusOr<Operands> {
    for (Operand& input : inputs) {
      if (!IsReal(lowering.type(input).dtype)) continue;
      ASSIGN_OR_RETURN(input, lowering.Cast(input, DType::kFloat64));
    }
    return lowering.EmitAll(op, inputs, attributes);
  };
}

OpDef CellSumsOp(std::string_view name, std::vector<std::string_view> inputs,
                 std::vector<std::string_view> outputs) {
  for (const auto& [column, dtype] : kCountColumns) outputs.push_back(column);
  return {.name = name,
          .inputs = std::move(inputs),
          .attributes = {{"cells", AttributeType::kInt, true}},
          .outputs = std::move(outputs),
          .lower = LowerAsFloats(name),
          .infer = InferCellSums,
          .axis_rule = ReduceFirstAxes,
          .disclosure = [](const OpCall&) {
            return Disclosure{.cells = true, .additive = AdditiveForm::kSums};
          }};
}

}  // namespace

absl::Status CheckCellCount(int64_t cells, int64_t width) {
  if (cells < 0 || cells > kMaxCells) {
    return PlanError("the number of cells must be from 0 to ", kMaxCells);
  }
  if (width > kMaxCellStatistics || cells * width > kMaxCellStatistics) {
    return PlanError("the cells would hold more than ", kMaxCellStatistics,
                     " statistics; use fewer cells or columns");
  }
  return absl::OkStatus();
}

AxisRule ReduceFirstAxes(const OpCall& call, int /*input*/, int axis) {
  if (axis != 0) return {};
  AxisRule rule = {.kind = AxisRule::Kind::kReduce};
  rule.aligned.assign(call.inputs.size(), 0);
  return rule;
}

void DeclareCellOps(std::vector<OpDef>& ops) {
  ops.push_back(CellSumsOp("cells.count", {"cell"}, {}));
  ops.push_back(CellSumsOp("cells.sum", {"cell", "values"}, {"sums"}));
  ops.push_back({
      .name = "cells.bin",
      .inputs = {"x", "edges"},
      .attributes = {{"right", AttributeType::kBool},
                     {"closed_ends", AttributeType::kBool}},
      .lower = LowerAsFloats("cells.bin"),
      .infer = InferBin,
      .axis_rule = LookupRule,
      .element_flow = ElementFlow::kElementwise,
  });
  // With `levels_of`, an element that is neither a key nor missing is an error
  // about the column of that name.
  ops.push_back({
      .name = "cells.find",
      .inputs = {"x", "keys"},
      .attributes = {{"levels_of", AttributeType::kString}},
      .lower = LowerAsFloats("cells.find"),
      .infer = InferFind,
      .axis_rule = LookupRule,
      .element_flow = ElementFlow::kElementwise,
  });
}

}  // namespace insitu
