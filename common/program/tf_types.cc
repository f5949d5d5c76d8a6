#include "common/program/tf_types.h"

#include <algorithm>
#include <array>
#include <utility>

#include "common/base/errors.h"

namespace insitu {
namespace {

constexpr int kRefOffset = v1::DT_FLOAT_REF - v1::DT_FLOAT;

using TfPair = std::pair<v1::DataType, DType>;
constexpr auto kTfPairs = std::to_array<TfPair>({
    {v1::DT_FLOAT, DType::kFloat32},
    {v1::DT_DOUBLE, DType::kFloat64},
    {v1::DT_HALF, DType::kFloat16},
    {v1::DT_BFLOAT16, DType::kBfloat16},
    {v1::DT_INT8, DType::kInt8},
    {v1::DT_INT16, DType::kInt16},
    {v1::DT_INT32, DType::kInt32},
    {v1::DT_INT64, DType::kInt64},
    {v1::DT_UINT8, DType::kUint8},
    {v1::DT_UINT16, DType::kUint16},
    {v1::DT_UINT32, DType::kUint32},
    {v1::DT_UINT64, DType::kUint64},
    {v1::DT_BOOL, DType::kBool},
    {v1::DT_STRING, DType::kString},
    {v1::DT_COMPLEX64, DType::kComplex64},
    {v1::DT_COMPLEX128, DType::kComplex128},
    {v1::DT_FLOAT8_E5M2, DType::kFloat8E5M2},
    {v1::DT_FLOAT8_E5M2FNUZ, DType::kFloat8E5M2Fnuz},
    {v1::DT_FLOAT8_E4M3FN, DType::kFloat8E4M3Fn},
    {v1::DT_FLOAT8_E4M3FNUZ, DType::kFloat8E4M3Fnuz},
    {v1::DT_FLOAT4_E2M1FN, DType::kFloat4E2M1},
    {v1::DT_INT4, DType::kInt4},
    {v1::DT_UINT4, DType::kUint4},
    {v1::DT_INT2, DType::kInt2},
    {v1::DT_UINT2, DType::kUint2},
});

}  // namespace

absl::StatusOr<DType> DTypeFromTf(int tf_number) {
  if (!v1::DataType_IsValid(tf_number)) {
    return PlanError("TensorFlow has no DataType ", tf_number);
  }
  const auto* found =
      std::ranges::find(kTfPairs, tf_number % kRefOffset, &TfPair::first);
  if (found != kTfPairs.end()) return found->second;
  return PlanError("TensorFlow's ", v1::DataType_Name(tf_number), " (",
                   tf_number, ") has no ONNX element type");
}

v1::DataType TfTypeOf(const onnx::TypeProto& type) {
  if (!type.has_tensor_type() && !type.has_sparse_tensor_type()) {
    return v1::DT_VARIANT;
  }
  const int number = type.has_tensor_type()
                         ? type.tensor_type().elem_type()
                         : type.sparse_tensor_type().elem_type();
  for (const auto& [tf_type, dtype] : kTfPairs) {
    if (static_cast<int>(dtype) == number) return tf_type;
  }
  return v1::DT_INVALID;
}

}  // namespace insitu
