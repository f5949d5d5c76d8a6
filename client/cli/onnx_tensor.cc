#include "client/cli/onnx_tensor.h"

#include <algorithm>
#include <string>

#include "common/base/errors.h"
#include "common/types/packing.h"

namespace insitu::cli {
namespace {

// The low `width` bytes of each number.
template <typename T>
std::string LowBytes(const google::protobuf::RepeatedField<T>& numbers,
                     size_t width = sizeof(T)) {
  std::string bytes;
  for (const T& number : numbers) {
    bytes.append(reinterpret_cast<const char*>(&number), width);
  }
  return bytes;
}

// What raw_data would hold.
std::string TypedBytes(const onnx::TensorProto& proto, DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
    case DType::kComplex64:
      return LowBytes(proto.float_data());
    case DType::kFloat64:
    case DType::kComplex128:
      return LowBytes(proto.double_data());
    case DType::kInt64:
      return LowBytes(proto.int64_data());
    case DType::kUint32:
    case DType::kUint64:
      return LowBytes(proto.uint64_data(), SizeOf(dtype));
    default:
      return LowBytes(proto.int32_data(), SizeOf(dtype));
  }
}

}  // namespace

absl::StatusOr<Tensor> FromOnnxTensor(const onnx::TensorProto& proto) {
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
    return PlanError("it has external data; save the model as one file");
  }
  ASSIGN_OR_RETURN(const DType dtype, DTypeFromNumber(proto.data_type()));
  const Shape shape(proto.dims().begin(), proto.dims().end());
  RETURN_IF_ERROR(CheckShapeLimits(shape));
  const int64_t count = ElementCount(shape);
  const bool is_text = dtype == DType::kString;
  const std::string typed =
      is_text || proto.has_raw_data() ? "" : TypedBytes(proto, dtype);
  const std::string& bytes = proto.has_raw_data() ? proto.raw_data() : typed;

  if (is_text ? proto.string_data_size() != count
              : std::ssize(bytes) != PackedBytes(dtype, count)) {
    return PlanError("its data does not fill its shape ", ShapeText(shape));
  }
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(dtype, shape));
  if (is_text) {
    std::ranges::copy(proto.string_data(), tensor.mutable_data<std::string>());
  } else if (dtype == DType::kBool) {
    std::ranges::copy(bytes, tensor.mutable_data<bool>());
  } else if (BitsOf(dtype) >= 8) {
    std::ranges::copy(bytes, tensor.mutable_data<char>());
  } else {
    Unpack(reinterpret_cast<const uint8_t*>(bytes.data()), tensor);
  }
  return tensor;
}

}  // namespace insitu::cli
