// ONNX's Constant, as a literal of the graph.
#include <algorithm>
#include <span>

#include "server/catalogue/mappings/onnx_table.h"

namespace insitu::native {
namespace {

template <typename Field>
Expr TensorFrom(const Call& c, DType dtype, const Shape& shape,
                const Field& elements) {
  const auto bytes = std::as_bytes(std::span(elements.data(), elements.size()));
  RETURN_IF_ERROR(CheckShapeLimits(shape));
  if (std::ranges::any_of(shape, [](int64_t dim) { return dim < 0; }) ||
      std::ssize(bytes) != ElementCount(shape) * SizeOf(dtype)) {
    return PlanError("`value` has data that do not match its shape");
  }
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(dtype, shape));
  std::ranges::copy(bytes, tensor.mutable_data<std::byte>());
  return c.lowering.Literal(tensor);
}

Expr TensorLiteral(const Call& c, const onnx::TensorProto& proto) {
  ASSIGN_OR_RETURN(const DType dtype, DTypeFromNumber(proto.data_type()));
  if (!IsReal(dtype) || proto.data_location() != onnx::TensorProto::DEFAULT)
    return LeaveToRuntime();
  const Shape shape(proto.dims().begin(), proto.dims().end());
  auto from = [&](DType stored, const auto& elements) {
    return c.lowering.Cast(TensorFrom(c, stored, shape, elements), dtype);
  };
  // Any byte but 0 is true.
  if (proto.has_raw_data())
    return from(dtype == DType::kBool ? DType::kUint8 : dtype,
                proto.raw_data());
  switch (dtype) {
    case DType::kFloat32:
      return from(dtype, proto.float_data());
    case DType::kFloat64:
      return from(dtype, proto.double_data());
    case DType::kInt64:
      return from(dtype, proto.int64_data());
    case DType::kUint32:
    case DType::kUint64:
      return from(DType::kUint64, proto.uint64_data());
    case DType::kFloat16:
      return from(dtype, std::vector<uint16_t>(proto.int32_data().begin(),
                                               proto.int32_data().end()));
    default:
      return from(DType::kInt32, proto.int32_data());
  }
}

Expr Constant(const Call& c) {
  if (c.onnx.node.attribute_size() != 1)
    return PlanError("needs exactly one attribute");
  const onnx::AttributeProto& value = c.onnx.node.attribute(0);
  switch (value.type()) {
    case onnx::AttributeProto::TENSOR:
      return TensorLiteral(c, value.t());
    case onnx::AttributeProto::FLOAT:
      return c.lowering.Literal(Tensor::Scalar(value.f()));
    case onnx::AttributeProto::INT:
      return c.lowering.Literal(Tensor::Scalar<int64_t>(value.i()));
    case onnx::AttributeProto::FLOATS:
      return TensorFrom(c, DType::kFloat32, {value.floats_size()},
                        value.floats());
    case onnx::AttributeProto::INTS:
      return TensorFrom(c, DType::kInt64, {value.ints_size()}, value.ints());
    default:
      return LeaveToRuntime();
  }
}

}  // namespace

Rules ConstantRules() { return {{"Constant", 1, {}, Constant}}; }

}  // namespace insitu::native
