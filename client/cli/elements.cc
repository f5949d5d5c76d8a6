#include "client/cli/elements.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>
#include <utility>

#include "client/cli/text.h"
#include "common/base/errors.h"

namespace insitu::cli {
namespace {

constexpr int64_t kLargestExactInteger = int64_t{1} << 53;
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// Sign, exponent and mantissa, with subnormals.
float Minifloat(int bits, int exponent_bits, int mantissa_bits, int bias) {
  const int mantissa = bits & ((1 << mantissa_bits) - 1);
  const int exponent = (bits >> mantissa_bits) & ((1 << exponent_bits) - 1);
  const int whole = exponent == 0 ? 0 : 1 << mantissa_bits;
  const float magnitude =
      std::ldexp(static_cast<float>(whole + mantissa),
                 std::max(exponent, 1) - bias - mantissa_bits);
  return ((bits >> (exponent_bits + mantissa_bits)) & 1) != 0 ? -magnitude
                                                              : magnitude;
}

// For the types from bfloat16 on, all of whose values float32 holds.
float NarrowElement(const Tensor& tensor, int64_t index) {
  if (tensor.dtype() == DType::kBfloat16) {
    return std::bit_cast<float>(uint32_t{tensor.data<uint16_t>()[index]} << 16);
  }
  const int range = 1 << BitsOf(tensor.dtype());
  const int bits = tensor.data<uint8_t>()[index] % range;
  switch (tensor.dtype()) {
    case DType::kFloat8E4M3Fn:
      return (bits & 0x7f) == 0x7f ? kNan : Minifloat(bits, 4, 3, 7);
    case DType::kFloat8E4M3Fnuz:
      return bits == 0x80 ? kNan : Minifloat(bits, 4, 3, 8);
    case DType::kFloat8E5M2:  // The high byte of a float16.
      return std::bit_cast<_Float16>(static_cast<uint16_t>(bits << 8));
    case DType::kFloat8E5M2Fnuz:
      return bits == 0x80 ? kNan : Minifloat(bits, 5, 2, 16);
    case DType::kFloat4E2M1:
      return Minifloat(bits, 2, 1, 1);
    case DType::kFloat8E8M0:
      return bits == 0xff ? kNan : std::ldexp(1.0F, bits - 127);
    case DType::kInt4:
    case DType::kInt2:
      return static_cast<float>(bits < range / 2 ? bits : bits - range);
    default:
      return static_cast<float>(bits);
  }
}

DType NumpyTypeFor(DType dtype) {
  if (dtype < DType::kBfloat16) return dtype;
  if (dtype == DType::kInt4 || dtype == DType::kInt2) return DType::kInt8;
  if (dtype == DType::kUint4 || dtype == DType::kUint2) return DType::kUint8;
  return DType::kFloat32;
}

template <typename T>
std::string NumberText(T number, bool json) {
  if constexpr (std::is_same_v<T, bool>) {
    return number ? "true" : "false";
  } else if constexpr (std::is_integral_v<T>) {
    const std::string text = std::to_string(number);
    const bool is_exact = std::cmp_less_equal(number, kLargestExactInteger) &&
                          std::cmp_greater_equal(number, -kLargestExactInteger);
    return json && !is_exact ? JsonString(text) : text;
  } else {
    if (!std::isfinite(number)) {
      const char* text = std::isnan(number) ? "NaN"
                         : number > 0       ? "Infinity"
                                            : "-Infinity";
      return json ? JsonString(text) : text;
    }
    std::array<char, 32> digits;
    std::string text(digits.data(),
                     std::to_chars(digits.begin(), digits.end(), number).ptr);
    if (text.find_first_of(".e") == std::string::npos) text += ".0";
    return text;
  }
}

template <typename T>
std::string ComplexText(const T* parts, bool json) {
  return absl::StrCat(json ? "[" : "(", NumberText(parts[0], json), ", ",
                      NumberText(parts[1], json), json ? "]" : ")");
}

std::string NumericElement(const Tensor& tensor, int64_t index, bool json) {
  std::string text;
  if (VisitArithmetic(tensor.dtype(), [&]<typename T>() {
        text = NumberText(tensor.data<T>()[index], json);
      })) {
    return text;
  }
  switch (tensor.dtype()) {
    case DType::kFloat16:
      return NumberText<float>(tensor.data<_Float16>()[index], json);
    case DType::kComplex64:
      return ComplexText(tensor.data<float>() + 2 * index, json);
    case DType::kComplex128:
      return ComplexText(tensor.data<double>() + 2 * index, json);
    default:
      const float value = NarrowElement(tensor, index);
      return IsInteger(NumpyTypeFor(tensor.dtype()))
                 ? NumberText(static_cast<int>(value), json)
                 : NumberText(value, json);
  }
}

}  // namespace

absl::StatusOr<Tensor> WithNumpyType(const Tensor& tensor) {
  ASSIGN_OR_RETURN(Tensor narrow, tensor.Contiguous());
  const DType dtype = NumpyTypeFor(tensor.dtype());
  if (dtype == tensor.dtype()) return narrow;
  ASSIGN_OR_RETURN(Tensor wide, Tensor::Allocate(dtype, tensor.shape()));
  VisitAmong<float, int8_t, uint8_t>(dtype, [&]<typename T>() {
    for (int64_t i = 0; i < wide.size(); ++i) {
      wide.mutable_data<T>()[i] = static_cast<T>(NarrowElement(narrow, i));
    }
  });
  return wide;
}

std::string ElementText(const Tensor& tensor, int64_t index) {
  if (tensor.dtype() != DType::kString) {
    return NumericElement(tensor, index, /*json=*/false);
  }
  const std::string& text = tensor.data<std::string>()[index];
  return text == kMissingString ? "NA" : "\"" + Printable(text) + "\"";
}

std::string ElementJson(const Tensor& tensor, int64_t index) {
  if (tensor.dtype() != DType::kString) {
    return NumericElement(tensor, index, /*json=*/true);
  }
  const std::string& text = tensor.data<std::string>()[index];
  return text == kMissingString ? "null" : JsonString(text);
}

}  // namespace insitu::cli
