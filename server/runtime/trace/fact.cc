#include "server/runtime/trace/fact.h"

#include <algorithm>
#include <exception>

#include "onnx/defs/tensor_proto_util.h"

namespace insitu::tracing {
namespace {

std::optional<DType> KnownDType(int32_t number) {
  const absl::StatusOr<DType> dtype = DTypeFromNumber(number);
  if (!dtype.ok()) return std::nullopt;
  return *dtype;
}

template <typename Range>
Elements IntegerElements(const Range& numbers) {
  Elements elements;
  elements.reserve(numbers.size());
  for (const auto number : numbers) elements.push_back({.factor = number});
  return elements;
}

// Throws if the tensor is malformed.
std::optional<Elements> ParseElements(const onnx::TensorProto& tensor) {
  Elements elements;
  switch (tensor.data_type()) {
    case onnx::TensorProto::INT64:
      return IntegerElements(onnx::ParseData<int64_t>(&tensor));
    case onnx::TensorProto::INT32:
      return IntegerElements(onnx::ParseData<int32_t>(&tensor));
    case onnx::TensorProto::FLOAT:
      for (const float real : onnx::ParseData<float>(&tensor)) {
        elements.push_back({.real = real});
      }
      return elements;
    case onnx::TensorProto::BOOL:
      elements = tensor.has_raw_data() ? IntegerElements(tensor.raw_data())
                                       : IntegerElements(tensor.int32_data());
      // Kernels disagree about any other bit pattern.
      for (const Element& element : elements) {
        if (element.factor != 0 && element.factor != 1) return std::nullopt;
      }
      return elements;
    default:
      return std::nullopt;
  }
}

}  // namespace

bool Fact::IsExtent() const {
  return elements && std::ranges::any_of(*elements, &Element::per_row);
}

bool Fact::IsSized() const {
  return dtype && shape && std::ranges::count(*shape, kUnknownDim) == 0;
}

Element Fact::Length(int64_t axis) const {
  return {(*shape)[axis], rows && rows->axis == axis};
}

std::optional<std::vector<int64_t>> Fact::Integers() const {
  if (!elements || dtype == DType::kFloat32 || IsExtent()) return std::nullopt;
  std::vector<int64_t> integers;
  integers.reserve(elements->size());
  for (const Element& element : *elements) integers.push_back(element.factor);
  return integers;
}

Fact FactOfType(const onnx::TypeProto& type) {
  Fact fact;
  if (!type.has_tensor_type()) {
    if (type.value_case() != onnx::TypeProto::VALUE_NOT_SET) {
      fact.container = std::make_shared<onnx::TypeProto>(type);
    }
    return fact;
  }
  fact.dtype = KnownDType(type.tensor_type().elem_type());
  if (!type.tensor_type().has_shape()) return fact;
  Shape shape;
  for (const auto& dim : type.tensor_type().shape().dim()) {
    const bool known = dim.has_dim_value() && dim.dim_value() >= 0;
    shape.push_back(known ? dim.dim_value() : kUnknownDim);
  }
  if (CheckShapeLimits(shape).ok()) fact.shape = std::move(shape);
  return fact;
}

Fact FactOfTensor(const onnx::TensorProto& tensor) {
  Fact fact = {.dtype = KnownDType(tensor.data_type())};
  const Shape shape(tensor.dims().begin(), tensor.dims().end());
  if (std::ranges::any_of(shape, [](int64_t dim) { return dim < 0; }) ||
      !CheckShapeLimits(shape).ok()) {
    return fact;
  }
  fact.shape = shape;
  if (tensor.data_location() == onnx::TensorProto::EXTERNAL) return fact;
  fact.literal = &tensor;
  if (ElementCount(shape) > kMaxFoldedElements) return fact;
  try {
    fact.elements = ParseElements(tensor);
  } catch (const std::exception&) {
    fact.literal = nullptr;
  }
  if (fact.elements && std::ssize(*fact.elements) != ElementCount(shape)) {
    fact.elements.reset();
    fact.literal = nullptr;
  }
  return fact;
}

onnx::TypeProto TypeAt(const Fact& fact, int64_t row_count) {
  if (fact.container) return *fact.container;
  onnx::TypeProto type;
  if (!fact.dtype) return type;
  type.mutable_tensor_type()->set_elem_type(static_cast<int>(*fact.dtype));
  if (!fact.shape) return type;
  onnx::TensorShapeProto* shape = type.mutable_tensor_type()->mutable_shape();
  for (int axis = 0; axis < fact.rank(); ++axis) {
    auto* dim = shape->add_dim();
    const Element length = fact.Length(axis);
    if (length.factor == kUnknownDim) continue;
    dim->set_dim_value(length.factor * (length.per_row ? row_count : 1));
  }
  return type;
}

onnx::TensorProto ElementsAt(const Fact& fact, int64_t row_count) {
  onnx::TensorProto tensor;
  tensor.set_data_type(static_cast<int>(*fact.dtype));
  for (const int64_t dim : *fact.shape) tensor.add_dims(dim);
  for (const Element& element : *fact.elements) {
    const int64_t number = element.factor * (element.per_row ? row_count : 1);
    if (fact.dtype == DType::kFloat32) {
      tensor.add_float_data(element.real);
    } else if (fact.dtype == DType::kInt64) {
      tensor.add_int64_data(number);
    } else {
      tensor.add_int32_data(static_cast<int32_t>(number));
    }
  }
  return tensor;
}

}  // namespace insitu::tracing
