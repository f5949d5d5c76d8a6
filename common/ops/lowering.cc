#include "common/ops/lowering.h"

#include <algorithm>
#include <numeric>

#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/ops/shape_rules.h"
#include "common/ops/times.h"

namespace insitu {
namespace {

absl::StatusOr<Operands> Unwrap(std::initializer_list<Expr> inputs) {
  Operands operands;
  for (const Expr& input : inputs) {
    RETURN_IF_ERROR(input.status());
    operands.push_back(*input);
  }
  return operands;
}

}  // namespace

absl::StatusOr<Operands> Single(Expr result) {
  RETURN_IF_ERROR(result.status());
  return Operands{*std::move(result)};
}

absl::StatusOr<Operands> Lowering::Apply(const OpDef& op, Operands inputs,
                                         const Attributes& attributes) {
  RETURN_IF_ERROR(CheckSignature(op, inputs.size(), attributes));
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].omitted()) return PlanError("has no optional inputs");
    const bool wants_table = op.takes_table && i == 0;
    if (wants_table != (inputs[i].table != nullptr)) {
      return PlanError(wants_table ? "needs a table, not an array"
                                   : "needs an array, not a table; take a "
                                     "column, or call to_array()");
    }
    inputs[i].weak &= op.takes_weak;
  }
  if (std::ranges::any_of(
          inputs, [](const Operand& x) { return x.time_kind.has_value(); }) &&
      !KnowsOfTimes(op)) {
    return ApplyToTimes(*this, op, std::move(inputs), attributes);
  }
  if (op.lower == nullptr) return EmitAll(op.name, inputs, attributes);
  ASSIGN_OR_RETURN(Operands outputs, op.lower(*this, inputs, attributes));
  for (Operand& output : outputs) output.weak = false;
  return outputs;
}

Expr Lowering::Call(std::string_view op, std::initializer_list<Expr> inputs,
                    const Attributes& attributes) {
  ASSIGN_OR_RETURN(const OpDef* def, FindOp(op));
  ASSIGN_OR_RETURN(Operands operands, Unwrap(inputs));
  ASSIGN_OR_RETURN(operands, Apply(*def, std::move(operands), attributes));
  return operands[0];
}

absl::StatusOr<Operands> Lowering::EmitAll(std::string_view op,
                                           const Operands& inputs,
                                           const Attributes& attributes) {
  ASSIGN_OR_RETURN(const OpDef* def, FindOp(op));
  std::vector<ValueId> values;
  for (const Operand& input : inputs) values.push_back(input.value);
  ASSIGN_OR_RETURN(values, graph_.AddNode(*def, std::move(values), attributes));
  Operands outputs;
  for (ValueId value : values) outputs.push_back({.value = value});
  return outputs;
}

Expr Lowering::Emit(std::string_view op, std::initializer_list<Expr> inputs,
                    const Attributes& attributes) {
  ASSIGN_OR_RETURN(Operands operands, Unwrap(inputs));
  ASSIGN_OR_RETURN(operands, EmitAll(op, operands, attributes));
  return operands[0];
}

Expr Lowering::Cast(const Expr& x, DType dtype) {
  RETURN_IF_ERROR(x.status());
  const DType from = type(*x).dtype;
  if (from == dtype) return Operand{.value = x->value};
  Attributes attributes = {{"dtype", dtype}};
  if (x->weak && IsInteger(from) && IsInteger(dtype)) {
    attributes.Set("overflow", "error");
  }
  return Emit("astype", {x}, attributes);
}

Expr Lowering::Reshape(const Expr& x, Dims shape) {
  RETURN_IF_ERROR(x.status());
  if (Dims(type(*x).shape) == shape) return x;
  Ints lengths;
  for (int64_t dim : shape) {
    lengths.push_back(IsRowDim(dim) ? kRowAxisMarker : dim);
  }
  return Emit("reshape", {x}, {{"shape", std::move(lengths)}});
}

Operand Lowering::Integer(int64_t value) {
  return {.value = graph_.AddLiteral(Tensor::Scalar(value)), .weak = true};
}

Operand Lowering::Float(double value) {
  return {.value = graph_.AddLiteral(Tensor::Scalar(value)), .weak = true};
}

std::optional<Tensor> Lowering::ValueOf(const Operand& x) {
  if (x.value == kNone) return std::nullopt;
  const ValueInfo& info = graph_.values()[x.value];
  if (info.parameter == kNone) return info.literal;
  if (info.parameter >= std::ssize(parameters_)) return std::nullopt;
  has_read_parameters_ |= parameters_[info.parameter].has_value();
  return parameters_[info.parameter];
}

absl::StatusOr<Operands> Lowering::ApplyModel(std::string onnx,
                                              const Operands& inputs) {
  if (make_model_ == nullptr) return PlanError("needs ONNX Runtime");
  ASSIGN_OR_RETURN(ModelRef model, make_model_(std::move(onnx)));
  const Attributes attributes = {{"model", model->id()}};
  graph_.AddModel(std::move(model));
  return EmitAll("model", inputs, attributes);
}

absl::StatusOr<DType> Lowering::ResultType(const Operands& operands) const {
  const DType first = type(operands[0]).dtype;
  std::vector<DType> strong;
  bool has_weak_float = false;
  for (const Operand& operand : operands) {
    const DType dtype = type(operand).dtype;
    if (dtype != first && !(IsReal(dtype) && IsReal(first))) {
      return PlanError("cannot combine ", first, " with ", dtype);
    }
    if (!operand.weak) strong.push_back(dtype);
    has_weak_float |= operand.weak && IsFloat(dtype);
  }
  if (!IsReal(first)) return first;
  // Floats first: uint16, int8 and float32 fit float32, but int32 would not.
  std::ranges::partition(strong, IsFloat);
  const DType promoted =
      std::accumulate(strong.begin(), strong.end(), DType::kBool, Promote);
  if (has_weak_float && !IsFloat(promoted)) return DType::kFloat64;
  const bool has_weak = strong.size() < operands.size();
  return has_weak && promoted == DType::kBool ? DType::kInt64 : promoted;
}

}  // namespace insitu
