// What each elementwise op computes for one element, under NumPy's name and
// with NumPy 2's treatment of NaN, infinity and signed zero.

#ifndef INSITU_SERVER_ENGINE_CUDA_ELEMENT_FUNCTIONS_H_
#define INSITU_SERVER_ENGINE_CUDA_ELEMENT_FUNCTIONS_H_

#include <cmath>
#include <concepts>

#include "server/engine/cuda/host_device.h"

namespace insitu::device::cuda {

// Division that rounds towards minus infinity. The quotient is derived from the
// exact remainder, since floor(x / y) is one too large whenever x / y rounds up
// to an integer, as 1 / 0.1 does.
template <std::floating_point T>
INSITU_HOST_DEVICE T FlooredQuotient(T x, T y) {
  if (y == 0) return x / y;
  const T truncated_remainder = std::fmod(x, y);
  T quotient = (x - truncated_remainder) / y;
  if (y > 0 ? truncated_remainder < 0 : truncated_remainder > 0) quotient -= 1;
  if (quotient == 0) return std::copysign(T{0}, x / y);
  // Rounding may have left the quotient just off an integer.
  const T below = std::floor(quotient);
  return quotient - below > T{0.5} ? below + 1 : below;
}

// The remainder that goes with FlooredQuotient. It has the sign of `y`.
template <std::floating_point T>
INSITU_HOST_DEVICE T FlooredRemainder(T x, T y) {
  const T truncated = std::fmod(x, y);
  if (truncated == 0) return std::copysign(T{0}, y);
  return (truncated < 0) == (y < 0) ? truncated : truncated + y;
}

template <std::floating_point T>
INSITU_HOST_DEVICE T LogOfSumOfExps(T x, T y) {
  // Equal infinities have no difference, but are no further apart than 0.
  const T distance = x == y ? T{0} : std::fabs(x - y);
  return (x > y ? x : y) + std::log1p(std::exp(-distance));
}

template <std::floating_point T>
INSITU_HOST_DEVICE T Hypotenuse(T x, T y) {
  // CUDA's hypot can round up, which takes the largest finite value to infinity
  // even when the other side is 0. A side too short to count is dropped first.
  const T sum = std::fabs(x) + std::fabs(y);
  return sum == std::fabs(x) || sum == std::fabs(y) ? sum : std::hypot(x, y);
}

template <typename T>
concept FloatOrBool = std::floating_point<T> || std::same_as<T, bool>;

// Declares a function object for the types that satisfy `Concept`.
#define INSITU_ELEMENT_FUNCTION(Type, name, Concept, parameters, expression) \
  struct Type {                                                              \
    static constexpr char kName[] = name;                                    \
    template <Concept T>                                                     \
    INSITU_HOST_DEVICE auto operator() parameters const {                    \
      return expression;                                                     \
    }                                                                        \
  }
#define INSITU_UNARY(Type, name, expression) \
  INSITU_ELEMENT_FUNCTION(Type, name, std::floating_point, (T x), expression)
#define INSITU_BINARY(Type, name, expression)                          \
  INSITU_ELEMENT_FUNCTION(Type, name, std::floating_point, (T x, T y), \
                          expression)
#define INSITU_PREDICATE(Type, name, expression) \
  INSITU_ELEMENT_FUNCTION(Type, name, FloatOrBool, (T x, T y), expression)

INSITU_UNARY(Negative, "negative", -x);
INSITU_UNARY(Absolute, "absolute", std::fabs(x));
INSITU_UNARY(Sign, "sign", std::isnan(x) ? x : T((x > 0) - (x < 0)));
INSITU_UNARY(Square, "square", (x * x));
INSITU_UNARY(Reciprocal, "reciprocal", 1 / x);
INSITU_UNARY(Sqrt, "sqrt", std::sqrt(x));
INSITU_UNARY(Cbrt, "cbrt", std::cbrt(x));
INSITU_UNARY(Exp, "exp", std::exp(x));
INSITU_UNARY(Exp2, "exp2", std::exp2(x));
INSITU_UNARY(Expm1, "expm1", std::expm1(x));
INSITU_UNARY(Log, "log", std::log(x));
INSITU_UNARY(Log2, "log2", std::log2(x));
INSITU_UNARY(Log10, "log10", std::log10(x));
INSITU_UNARY(Log1p, "log1p", std::log1p(x));
INSITU_UNARY(Sin, "sin", std::sin(x));
INSITU_UNARY(Cos, "cos", std::cos(x));
INSITU_UNARY(Tan, "tan", std::tan(x));
INSITU_UNARY(Arcsin, "arcsin", std::asin(x));
INSITU_UNARY(Arccos, "arccos", std::acos(x));
INSITU_UNARY(Arctan, "arctan", std::atan(x));
INSITU_UNARY(Sinh, "sinh", std::sinh(x));
INSITU_UNARY(Cosh, "cosh", std::cosh(x));
INSITU_UNARY(Tanh, "tanh", std::tanh(x));
INSITU_UNARY(Arcsinh, "arcsinh", std::asinh(x));
INSITU_UNARY(Arccosh, "arccosh", std::acosh(x));
INSITU_UNARY(Arctanh, "arctanh", std::atanh(x));
INSITU_UNARY(Floor, "floor", std::floor(x));
INSITU_UNARY(Ceil, "ceil", std::ceil(x));
INSITU_UNARY(Trunc, "trunc", std::trunc(x));
INSITU_UNARY(Rint, "rint", std::rint(x));
INSITU_UNARY(IsNan, "isnan", std::isnan(x));
INSITU_UNARY(IsInf, "isinf", std::isinf(x));
INSITU_UNARY(IsFinite, "isfinite", std::isfinite(x));

INSITU_BINARY(Add, "add", x + y);
INSITU_BINARY(Subtract, "subtract", x - y);
INSITU_BINARY(Multiply, "multiply", (x * y));
INSITU_BINARY(Divide, "divide", x / y);
INSITU_BINARY(Power, "power", std::pow(x, y));
INSITU_BINARY(FloorDivide, "floor_divide", FlooredQuotient(x, y));
INSITU_BINARY(Remainder, "remainder", FlooredRemainder(x, y));
INSITU_BINARY(Fmod, "fmod", std::fmod(x, y));
// Between 0 and -0 these four give the second operand. NumPy's choice varies
// with the processor, and for fmax and fmin with the place in the array.
INSITU_BINARY(Maximum, "maximum", x > y || std::isnan(x) ? x : y);
INSITU_BINARY(Minimum, "minimum", x < y || std::isnan(x) ? x : y);
INSITU_BINARY(Fmax, "fmax", x > y || std::isnan(y) ? x : y);
INSITU_BINARY(Fmin, "fmin", x < y || std::isnan(y) ? x : y);
INSITU_BINARY(Arctan2, "arctan2", std::atan2(x, y));
INSITU_BINARY(Hypot, "hypot", Hypotenuse(x, y));
INSITU_BINARY(LogAddExp, "logaddexp", LogOfSumOfExps(x, y));
INSITU_BINARY(CopySign, "copysign", std::copysign(x, y));

INSITU_PREDICATE(Equal, "equal", x == y);
INSITU_PREDICATE(NotEqual, "not_equal", x != y);
INSITU_PREDICATE(Less, "less", x < y);
INSITU_PREDICATE(LessEqual, "less_equal", x <= y);
INSITU_PREDICATE(Greater, "greater", x > y);
INSITU_PREDICATE(GreaterEqual, "greater_equal", x >= y);
INSITU_PREDICATE(LogicalAnd, "logical_and", x != 0 && y != 0);
INSITU_PREDICATE(LogicalOr, "logical_or", x != 0 || y != 0);
INSITU_PREDICATE(LogicalXor, "logical_xor", (x != 0) != (y != 0));

INSITU_ELEMENT_FUNCTION(LogicalNot, "logical_not", FloatOrBool, (T x), x == 0);
INSITU_ELEMENT_FUNCTION(Where, "where", FloatOrBool, (bool condition, T x, T y),
                        condition ? x : y);

#undef INSITU_PREDICATE
#undef INSITU_BINARY
#undef INSITU_UNARY
#undef INSITU_ELEMENT_FUNCTION

template <FloatOrBool To>
struct CastTo {
  template <FloatOrBool From>
  INSITU_HOST_DEVICE To operator()(From x) const {
    return static_cast<To>(x);
  }
};

template <typename... Functions>
struct FunctionList {};

// The ops that can be looked up by name. Arity and types follow from each
// function's signature.
using NamedFunctions = FunctionList<
    Negative, Absolute, Sign, Square, Reciprocal, Sqrt, Cbrt, Exp, Exp2, Expm1,
    Log, Log2, Log10, Log1p, Sin, Cos, Tan, Arcsin, Arccos, Arctan, Sinh, Cosh,
    Tanh, Arcsinh, Arccosh, Arctanh, Floor, Ceil, Trunc, Rint, IsNan, IsInf,
    IsFinite, Add, Subtract, Multiply, Divide, Power, FloorDivide, Remainder,
    Fmod, Maximum, Minimum, Fmax, Fmin, Arctan2, Hypot, LogAddExp, CopySign,
    Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual, LogicalAnd,
    LogicalOr, LogicalXor, LogicalNot, Where>;

}  // namespace insitu::device::cuda

#endif  // INSITU_SERVER_ENGINE_CUDA_ELEMENT_FUNCTIONS_H_
