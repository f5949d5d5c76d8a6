// NumPy's elementwise functions where they differ from C++'s operators. Signed
// integers wrap: the engine is compiled with -fwrapv.
#ifndef SERVER_ENGINE_KERNELS_SCALAR_MATH_H_
#define SERVER_ENGINE_KERNELS_SCALAR_MATH_H_

#include <cmath>
#include <concepts>
#include <cstdint>
#include <numbers>
#include <type_traits>

namespace insitu::scalar {

template <typename T>
bool IsNan(T x) {
  if constexpr (std::floating_point<T>) return std::isnan(x);
  return false;
}

template <typename T>
bool IsNegative(T x) {
  if constexpr (std::is_signed_v<T>) return x < 0;
  return false;
}

template <typename T>
T Absolute(T x) {
  if constexpr (std::floating_point<T>) return std::fabs(x);
  return IsNegative(x) ? static_cast<T>(0 - x) : x;
}

template <typename T>
T Sign(T x) {
  if (IsNan(x)) return x;
  return IsNegative(x) ? static_cast<T>(-1) : static_cast<T>(x != 0);
}

template <typename T>
T Maximum(T x, T y) {
  return IsNan(x) || x > y ? x : y;
}

template <typename T>
T Minimum(T x, T y) {
  return IsNan(x) || x < y ? x : y;
}

template <typename T>
T MaximumSkippingNan(T x, T y) {
  return IsNan(y) || x > y ? x : y;
}

template <typename T>
T MinimumSkippingNan(T x, T y) {
  return IsNan(y) || x < y ? x : y;
}

// C's remainder: it has the sign of x. An integer modulo 0 is 0.
template <typename T>
T Fmod(T x, T y) {
  if constexpr (std::floating_point<T>) {
    return std::fmod(x, y);
  } else {
    // The lowest integer modulo -1 traps.
    if (y == 0 || (IsNegative(y) && y == static_cast<T>(-1))) return 0;
    return static_cast<T>(x % y);
  }
}

// Whether C's quotient is above the floor, given its remainder.
template <typename T>
bool RoundedUp(T remainder, T y) {
  return remainder != 0 && IsNegative(remainder) != IsNegative(y);
}

// Python's remainder: it has the sign of y.
template <typename T>
T Remainder(T x, T y) {
  const T remainder = Fmod(x, y);
  if constexpr (std::floating_point<T>) {
    if (remainder == 0) return std::copysign(T{0}, y);
  }
  return RoundedUp(remainder, y) ? static_cast<T>(remainder + y) : remainder;
}

template <typename T>
T FloorDivide(T x, T y) {
  const T remainder = Fmod(x, y);
  const T adjustment = RoundedUp(remainder, y) ? 1 : 0;
  if constexpr (std::floating_point<T>) {
    if (y == 0) return x / y;
    // Agrees with Remainder, which floor(x / y) does not: 1 // 0.1 is 9.
    const T quotient = (x - remainder) / y - adjustment;
    if (quotient == 0) return std::copysign(T{0}, x / y);
    const T whole = std::floor(quotient);
    return quotient - whole > T{0.5} ? whole + 1 : whole;
  } else {
    if (y == 0) return 0;
    if (IsNegative(y) && y == static_cast<T>(-1)) return static_cast<T>(0 - x);
    return static_cast<T>(x / y - adjustment);
  }
}

template <typename T>
T Reciprocal(T x) {
  if constexpr (std::floating_point<T>) return 1 / x;
  return Absolute(x) == 1 ? x : 0;
}

// An integer exponent must not be negative.
template <typename T>
T Power(T x, T y) {
  if constexpr (std::floating_point<T>) {
    return y == 2 ? x * x : std::pow(x, y);
  } else {
    uint64_t result = 1;
    auto base = static_cast<uint64_t>(static_cast<int64_t>(x));
    for (auto rest = static_cast<std::make_unsigned_t<T>>(y); rest != 0;
         rest /= 2) {
      if (rest % 2 != 0) result *= base;
      base *= base;
    }
    return static_cast<T>(result);
  }
}

template <std::floating_point T>
T LogAddExp(T x, T y) {
  // Also covers equal infinities, whose difference is NaN.
  if (x == y) return x + std::numbers::ln2_v<T>;
  return Maximum(x, y) + std::log1p(std::exp(-std::fabs(x - y)));
}

}  // namespace insitu::scalar

#endif  // SERVER_ENGINE_KERNELS_SCALAR_MATH_H_
