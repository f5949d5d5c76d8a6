#include "common/types/dtype.h"

#include <algorithm>
#include <array>

#include "common/base/errors.h"

namespace insitu {
namespace {

enum class Kind : uint8_t { kBool, kUnsigned, kSigned, kFloat, kOther };

struct Traits {
  std::string_view name;
  int64_t size;
  Kind kind;
};

// By ONNX number, from 1.
constexpr std::array<Traits, kDTypeCount> kTraits = {{
    {"float32", 4, Kind::kFloat},
    {"uint8", 1, Kind::kUnsigned},
    {"int8", 1, Kind::kSigned},
    {"uint16", 2, Kind::kUnsigned},
    {"int16", 2, Kind::kSigned},
    {"int32", 4, Kind::kSigned},
    {"int64", 8, Kind::kSigned},
    {"string", sizeof(std::string), Kind::kOther},
    {"bool", 1, Kind::kBool},
    {"float16", 2, Kind::kFloat},
    {"float64", 8, Kind::kFloat},
    {"uint32", 4, Kind::kUnsigned},
    {"uint64", 8, Kind::kUnsigned},
    {"complex64", 8, Kind::kOther},
    {"complex128", 16, Kind::kOther},
    {"bfloat16", 2, Kind::kOther},
    {"float8_e4m3fn", 1, Kind::kOther},
    {"float8_e4m3fnuz", 1, Kind::kOther},
    {"float8_e5m2", 1, Kind::kOther},
    {"float8_e5m2fnuz", 1, Kind::kOther},
    {"uint4", 1, Kind::kOther},
    {"int4", 1, Kind::kOther},
    {"float4_e2m1fn", 1, Kind::kOther},
    {"float8_e8m0fnu", 1, Kind::kOther},
    {"uint2", 1, Kind::kOther},
    {"int2", 1, Kind::kOther},
}};

const Traits& TraitsOf(DType dtype) {
  return kTraits[static_cast<int>(dtype) - 1];
}

// The type of that kind and size; float64 where there is none.
DType Find(Kind kind, int64_t size) {
  for (size_t i = 0; i < kTraits.size(); ++i) {
    if (kTraits[i].kind == kind && kTraits[i].size == size) {
      return static_cast<DType>(i + 1);
    }
  }
  return DType::kFloat64;
}

}  // namespace

absl::StatusOr<DType> DTypeFromNumber(int64_t onnx_number) {
  if (onnx_number < 1 || onnx_number > std::ssize(kTraits)) {
    return PlanError("element type ", onnx_number,
                     " is not supported; ONNX's types 1 to ", kDTypeCount,
                     " are");
  }
  return static_cast<DType>(onnx_number);
}

std::string_view NameOf(DType dtype) { return TraitsOf(dtype).name; }
int64_t SizeOf(DType dtype) { return TraitsOf(dtype).size; }
bool IsFloat(DType dtype) { return TraitsOf(dtype).kind == Kind::kFloat; }
bool IsSigned(DType dtype) { return TraitsOf(dtype).kind == Kind::kSigned; }
bool IsUnsigned(DType dtype) { return TraitsOf(dtype).kind == Kind::kUnsigned; }

int BitsOf(DType dtype) {
  if (dtype == DType::kUint2 || dtype == DType::kInt2) return 2;
  if (dtype >= DType::kUint4 && dtype <= DType::kFloat4E2M1) return 4;
  return static_cast<int>(8 * SizeOf(dtype));
}

DType Promote(DType a, DType b) {
  if (TraitsOf(a).kind > TraitsOf(b).kind) std::swap(a, b);
  const Traits& lower = TraitsOf(a);
  const Traits& higher = TraitsOf(b);
  if (lower.kind == Kind::kBool) return b;
  // A higher kind needs twice the width to hold every value of a lower one.
  const int64_t needed = lower.size * (lower.kind == higher.kind ? 1 : 2);
  return Find(higher.kind, std::max(needed, higher.size));
}

}  // namespace insitu
