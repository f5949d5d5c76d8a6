#ifndef COMMON_TYPES_DTYPE_H_
#define COMMON_TYPES_DTYPE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "absl/status/statusor.h"

namespace insitu {

// Element types, numbered as onnx.TensorProto.DataType. Only ONNX Runtime
// computes on those from kComplex64 on; our own ops can move them about. An
// element of 2 or 4 bits takes the low bits of a byte.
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
  kFloat8E4M3Fn = 17,
  kFloat8E4M3Fnuz = 18,
  kFloat8E5M2 = 19,
  kFloat8E5M2Fnuz = 20,
  kUint4 = 21,
  kInt4 = 22,
  kFloat4E2M1 = 23,
  kFloat8E8M0 = 24,
  kUint2 = 25,
  kInt2 = 26,
};
inline constexpr int kDTypeCount = 26;

// Stands for a missing cell in a string tensor; it is not valid UTF-8. Like
// NaN, it equals nothing.
inline constexpr std::string_view kMissingString = "\xff";

absl::StatusOr<DType> DTypeFromNumber(int64_t onnx_number);
// NumPy's name, or ml_dtypes'.
std::string_view NameOf(DType dtype);
// In memory; a string element is a std::string.
int64_t SizeOf(DType dtype);
// The bits that ONNX gives an element: fewer than 8 where it packs them.
int BitsOf(DType dtype);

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
