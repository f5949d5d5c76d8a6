#include "server/runtime/child/ort_values.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "common/base/errors.h"
#include "common/types/packing.h"

namespace insitu {
namespace {

absl::StatusOr<Ort::Value> TensorToOrt(const Tensor& tensor) {
  if (tensor.dtype() == DType::kFloat8E8M0) {
    return PlanError("ONNX Runtime does not take ", tensor.dtype(), " tensors");
  }
  const auto type = static_cast<ONNXTensorElementDataType>(tensor.dtype());
  const Shape& shape = tensor.shape();
  Ort::AllocatorWithDefaultOptions allocator;
  if (tensor.dtype() != DType::kString && BitsOf(tensor.dtype()) >= 8) {
    // It does not write to inputs.
    return Ort::Value::CreateTensor(
        allocator.GetInfo(), const_cast<char*>(tensor.data<char>()),
        tensor.ByteSize(), shape.data(), shape.size(), type);
  }
  Ort::Value copy =
      Ort::Value::CreateTensor(allocator, shape.data(), shape.size(), type);
  if (tensor.dtype() != DType::kString) {
    Pack(tensor, static_cast<uint8_t*>(copy.GetTensorMutableRawData()));
    return copy;
  }
  size_t index = 0;
  for (const std::string& text : tensor.elements<std::string>()) {
    std::ranges::copy(
        text, copy.GetResizedStringTensorElementBuffer(index++, text.size()));
  }
  return copy;
}

absl::StatusOr<Ort::Value> MapToOrt(const Map& map) {
  if (map.values.empty()) {
    return PlanError("ONNX Runtime does not take an empty map");
  }
  std::vector<Tensor> entries;
  for (const Value& value : map.values) {
    const auto* entry = value.As<Tensor>();
    if (entry == nullptr || entry->size() != 1) {
      return PlanError(
          "ONNX Runtime takes only maps of single numbers or strings");
    }
    ASSIGN_OR_RETURN(entries.emplace_back(), entry->Reshaped({1}));
  }
  ASSIGN_OR_RETURN(const Tensor joined, Concatenate(entries, 0));
  ASSIGN_OR_RETURN(const Ort::Value keys, TensorToOrt(map.keys));
  ASSIGN_OR_RETURN(const Ort::Value values, TensorToOrt(joined));
  return Ort::Value::CreateMap(keys, values);
}

// ONNX Runtime takes ONNX's numbers, but gives its own, which skip FLOAT8E8M0.
int OnnxNumber(ONNXTensorElementDataType type) {
  return type + (type >= ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2 ? 1 : 0);
}

absl::StatusOr<Tensor> AllocateLike(const Ort::TensorTypeAndShapeInfo& info) {
  ASSIGN_OR_RETURN(const DType dtype,
                   DTypeFromNumber(OnnxNumber(info.GetElementType())));
  const std::vector<int64_t> shape = info.GetShape();
  return Tensor::Allocate(dtype, Shape(shape.begin(), shape.end()));
}

// `raw` is unused for strings, which `value` gives one by one.
absl::StatusOr<Tensor> CopyElements(const Ort::Value& value,
                                    const Ort::TensorTypeAndShapeInfo& info,
                                    absl::FunctionRef<const void*()> raw) {
  ASSIGN_OR_RETURN(Tensor tensor, AllocateLike(info));
  if (tensor.dtype() == DType::kString) {
    for (int64_t i = 0; i < tensor.size(); ++i) {
      tensor.mutable_data<std::string>()[i] = value.GetStringTensorElement(i);
    }
  } else if (BitsOf(tensor.dtype()) < 8) {
    Unpack(static_cast<const uint8_t*>(raw()), tensor);
  } else if (tensor.size() > 0) {
    std::copy_n(static_cast<const char*>(raw()), tensor.ByteSize(),
                tensor.mutable_data<char>());
  }
  return tensor;
}

absl::StatusOr<Tensor> TensorFromOrt(const Ort::Value& value) {
  return CopyElements(value, value.GetTensorTypeAndShapeInfo(),
                      [&] { return value.GetTensorRawData(); });
}

absl::StatusOr<Value> SparseFromOrt(const Ort::Value& value) {
  const std::vector<int64_t> shape =
      value.GetTensorTypeAndShapeInfo().GetShape();
  SparseTensor sparse = {.shape = Shape(shape.begin(), shape.end())};
  ASSIGN_OR_RETURN(
      sparse.values,
      CopyElements(value, value.GetSparseTensorValuesTypeAndShapeInfo(),
                   [&] { return value.GetSparseTensorValues<char>(); }));
  size_t count = 0;
  ASSIGN_OR_RETURN(
      sparse.indices,
      CopyElements(
          value,
          value.GetSparseTensorIndicesTypeShapeInfo(ORT_SPARSE_COO_INDICES),
          [&] {
            return value.GetSparseTensorIndicesData<int64_t>(
                ORT_SPARSE_COO_INDICES, count);
          }));
  return sparse;
}

absl::StatusOr<Value> MapFromOrt(const Ort::Value& value,
                                 const onnx::TypeProto& type) {
  Ort::AllocatorWithDefaultOptions allocator;
  Map map;
  ASSIGN_OR_RETURN(map.keys, TensorFromOrt(value.GetValue(0, allocator)));
  ASSIGN_OR_RETURN(const Tensor values,
                   TensorFromOrt(value.GetValue(1, allocator)));
  for (int64_t i = 0; i < values.size(); ++i) {
    ASSIGN_OR_RETURN(map.values.emplace_back(),
                     values.Sliced(0, i, 1).Reshaped({}));
  }
  if (map.values.empty()) {
    map.value_type =
        std::make_shared<const onnx::TypeProto>(type.map_type().value_type());
  }
  return map;
}

absl::StatusOr<Value> SequenceFromOrt(const Ort::Value& value,
                                      const onnx::TypeProto& type) {
  Ort::AllocatorWithDefaultOptions allocator;
  const onnx::TypeProto& element = type.sequence_type().elem_type();
  Sequence sequence;
  for (size_t i = 0, count = value.GetCount(); i < count; ++i) {
    ASSIGN_OR_RETURN(
        sequence.elements.emplace_back(),
        FromOrt(value.GetValue(static_cast<int>(i), allocator), element));
  }
  if (sequence.elements.empty()) {
    sequence.element_type = std::make_shared<const onnx::TypeProto>(element);
  }
  return sequence;
}

}  // namespace

absl::StatusOr<Ort::Value> ToOrt(const Value& value) {
  if (const auto* tensor = value.As<Tensor>()) return TensorToOrt(*tensor);
  if (const auto* map = value.As<Map>()) return MapToOrt(*map);
  const auto* sequence = value.As<Sequence>();
  if (sequence == nullptr || sequence->elements.empty()) {
    return PlanError("no op of ONNX Runtime takes this kind of value");
  }
  std::vector<Ort::Value> elements;
  for (const Value& element : sequence->elements) {
    ASSIGN_OR_RETURN(elements.emplace_back(), ToOrt(element));
  }
  return Ort::Value::CreateSequence(elements);
}

absl::StatusOr<Value> FromOrt(const Ort::Value& value,
                              const onnx::TypeProto& type) {
  const bool has_value =
      static_cast<const OrtValue*>(value) != nullptr && value.HasValue();
  if (type.has_optional_type()) {
    const onnx::TypeProto& element = type.optional_type().elem_type();
    Optional optional = {std::make_shared<const onnx::TypeProto>(element)};
    if (!has_value) return optional;
    ASSIGN_OR_RETURN(Value held, FromOrt(value, element));
    optional.value = std::make_shared<const Value>(std::move(held));
    return optional;
  }
  if (!has_value) return PlanError("ONNX Runtime gave it no value");
  if (value.IsTensor()) return TensorFromOrt(value);
  if (value.IsSparseTensor()) return SparseFromOrt(value);
  return type.has_map_type() ? MapFromOrt(value, type)
                             : SequenceFromOrt(value, type);
}

onnx::TypeProto FromOrtType(const Ort::ConstTypeInfo& type) {
  onnx::TypeProto proto;
  switch (type.GetONNXType()) {
    case ONNX_TYPE_TENSOR:
      proto.mutable_tensor_type()->set_elem_type(
          OnnxNumber(type.GetTensorTypeAndShapeInfo().GetElementType()));
      break;
    case ONNX_TYPE_SEQUENCE:
      *proto.mutable_sequence_type()->mutable_elem_type() = FromOrtType(
          type.GetSequenceTypeInfo().GetSequenceElementType().GetConst());
      break;
    case ONNX_TYPE_MAP:
      proto.mutable_map_type()->set_key_type(
          type.GetMapTypeInfo().GetMapKeyType());
      *proto.mutable_map_type()->mutable_value_type() =
          FromOrtType(type.GetMapTypeInfo().GetMapValueType().GetConst());
      break;
    case ONNX_TYPE_OPTIONAL:
      *proto.mutable_optional_type()->mutable_elem_type() = FromOrtType(
          type.GetOptionalTypeInfo().GetOptionalElementType().GetConst());
      break;
    default:
      break;
  }
  return proto;
}

}  // namespace insitu
