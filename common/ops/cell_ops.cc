// Ops that put each row in a cell, and add up by cell. The cells are either
// numbered, or found by their keys.
#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/ops/cells.h"
#include "common/ops/lowering.h"
#include "common/ops/shape_rules.h"

namespace insitu {
namespace {

// Inputs: the cells, and the values if there are `statistics` of each column.
absl::StatusOr<TensorTypes> InferCellSums(const OpCall& call,
                                          int64_t statistics) {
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
    outputs.assign(statistics, {DType::kFloat64, {cells, width}});
  }
  RETURN_IF_ERROR(CheckCellCount(cells, width));
  RETURN_IF_ERROR(CheckCellCount(cells, width * statistics));
  for (const auto& [name, dtype] : kCountColumns) {
    outputs.push_back({dtype, {cells}});
  }
  return outputs;
}

// Inputs: the keys, then the values. Outputs: the keys, the sums, with
// `moments` the counts, the means and the squared deviations, then
// kCountColumns; last, with `moments`, the most rows of a key that is absent.
absl::StatusOr<TensorTypes> InferByKey(const OpCall& call, bool moments) {
  const auto key_count = call.attributes.Get<int64_t>("key_count");
  if (key_count < 1 || key_count > std::ssize(call.inputs)) {
    return PlanError("`key_count` must be from 1 to the number of inputs");
  }
  const Shape& first = call.inputs[0].shape;
  TensorTypes outputs;
  for (const TensorType& input : call.inputs) {
    const bool is_key = std::ssize(outputs) < key_count;
    if (moments && !is_key) {
      RETURN_IF_ERROR(CheckDType(input.dtype, {DType::kFloat64}));
    } else if (input.dtype != DType::kString || !is_key) {
      RETURN_IF_ERROR(
          CheckDType(input.dtype, {DType::kFloat64, DType::kInt64}));
    }
    if (input.rank() != 1) return PlanError("takes vectors");
    if (input.shape != first) {
      return MismatchError(first[0], input.shape[0], first, input.shape);
    }
    outputs.push_back({input.dtype, {kUnknownDim}});
  }
  if (moments) {
    outputs.insert(outputs.end(), 3 * (call.inputs.size() - key_count),
                   TensorType{DType::kFloat64, {kUnknownDim}});
  }
  for (const auto& [name, dtype] : kCountColumns) {
    outputs.push_back({dtype, {kUnknownDim}});
  }
  if (moments) outputs.push_back({DType::kInt64, {kUnknownDim}});
  return outputs;
}

OpDef ByKeyOp(std::string_view name, bool moments) {
  return {
      .name = name,
      .inputs = {"keys_then_addends"},
      .attributes = {{"key_count", AttributeType::kInt, true}},
      .variadic_inputs = true,
      .variadic_outputs = true,
      .infer = [=](const OpCall& call) { return InferByKey(call, moments); },
      .axis_rule = ReduceFirstAxes,
      .disclosure = [](const OpCall&) { return Disclosure{.cells = true}; },
      .gives_missing = moments,
  };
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
                 std::vector<std::string_view> outputs,
                 AdditiveForm form = AdditiveForm::kSums) {
  const int64_t statistics = std::ssize(outputs);
  for (const auto& [column, dtype] : kCountColumns) outputs.push_back(column);
  return {
      .name = name,
      .inputs = std::move(inputs),
      .attributes = {{"cells", AttributeType::kInt, true}},
      .outputs = std::move(outputs),
      .lower = LowerAsFloats(name),
      .infer =
          [=](const OpCall& call) { return InferCellSums(call, statistics); },
      .axis_rule = ReduceFirstAxes,
      .disclosure =
          [=](const OpCall&) {
            return Disclosure{.cells = true, .additive = form};
          },
      .gives_missing = form == AdditiveForm::kMoments};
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
  ops.push_back(CellSumsOp("cells.moments", {"cell", "values"},
                           {"counts", "means", "deviations"},
                           AdditiveForm::kMoments));
  ops.push_back(ByKeyOp("group_sum", /*moments=*/false));
  ops.push_back(ByKeyOp("group_moments", /*moments=*/true));
  ops.push_back({
      .name = "cells.bin",
      .inputs = {"x", "edges"},
      .attributes = {{"right", AttributeType::kBool},
                     {"closed_ends", AttributeType::kBool}},
      .lower = LowerAsFloats("cells.bin"),
      .infer = InferBin,
      .axis_rule = LookupRule,
      .element_flow = ElementFlow::kElementwise,
      .gives_missing = true,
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
      .gives_missing = true,
  });
}

}  // namespace insitu
