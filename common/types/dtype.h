#ifndef COMMON_TYPES_DTYPE_H_
#define COMMON_TYPES_DTYPE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "absl/status/statusor.h"

namespace insitu {

// Element types, numbered as onnx.TensorProto.DataType. Ops can only move the
// last three about; they compute on the rest.
enum class DType : uint8_t {
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kComplex64 = 14,
  kComplex128 = 15,
  kBfloat16 = 16,
};

// Stands for a missing cell in a string tensor; it is not valid UTF-8. Like
// NaN, it equals nothing.
inline constexpr std::string_view kMissingString = "\xff";

absl::StatusOr<DType> DTypeFromNumber(int64_t onnx_number);
// NumPy's name.
std::string_view NameOf(DType dtype);
// In memory; a string element is a std::string.
int64_t SizeOf(DType dtype);

bool IsFloat(DType dtype);  // float16, float32 or float64.
bool IsSigned(DType dtype);
bool IsUnsigned(DType dtype);
inline bool IsInteger(DType dtype) {
  return IsSigned(dtype) || IsUnsigned(dtype);
}
// bool, an integer or a float.
inline bool IsReal(DType dtype) {
  return dtype == DType::kBool || IsInteger(dtype) || IsFloat(dtype);
}

// numpy.promote_types for two real types.
DType Promote(DType a, DType b);

template <typename Sink>
void AbslStringify(Sink& sink, DType dtype) {
  sink.Append(NameOf(dtype));
}

template <typename T>
consteval DType DTypeOf() {
  if (std::is_same_v<T, bool>) return DType::kBool;
  if (std::is_same_v<T, int8_t>) return DType::kInt8;
  if (std::is_same_v<T, int16_t>) return DType::kInt16;
  if (std::is_same_v<T, int32_t>) return DType::kInt32;
  if (std::is_same_v<T, int64_t>) return DType::kInt64;
  if (std::is_same_v<T, uint8_t>) return DType::kUint8;
  if (std::is_same_v<T, uint16_t>) return DType::kUint16;
  if (std::is_same_v<T, uint32_t>) return DType::kUint32;
  if (std::is_same_v<T, uint64_t>) return DType::kUint64;
  if (std::is_same_v<T, _Float16>) return DType::kFloat16;
  if (std::is_same_v<T, float>) return DType::kFloat32;
  if (std::is_same_v<T, double>) return DType::kFloat64;
  if (std::is_same_v<T, std::string>) return DType::kString;
  __builtin_unreachable();  // Fails to compile: T is no element type.
}

// Calls `visit.template operator()<T>()` for the T among `Types` that `dtype`
// names, and returns whether there was one.
template <typename... Types, typename Visitor>
bool VisitAmong(DType dtype, Visitor&& visit) {
  return ((dtype == DTypeOf<Types>() &&
           (visit.template operator()<Types>(), true)) ||
          ...);
}

// The types that arithmetic runs in. float16 is computed as float32.
template <typename Visitor>
bool VisitArithmetic(DType dtype, Visitor&& visit) {
  return VisitAmong<double, float, int64_t, bool, int8_t, int16_t, int32_t,
                    uint8_t, uint16_t, uint32_t, uint64_t>(dtype, visit);
}

}  // namespace insitu

#endif  // COMMON_TYPES_DTYPE_H_
