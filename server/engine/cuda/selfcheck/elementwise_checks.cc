#include <cfloat>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "server/engine/cuda/selfcheck/array.h"
#include "server/engine/cuda/selfcheck/suites.h"

namespace insitu::device::selfcheck {
namespace {

using Real = long double;

// Errors allowed, as multiples of the type's epsilon.
constexpr double kExact = 0;
constexpr double kLibrary = 5;

enum class Kind {
  kArithmetic,  // Floats to floats.
  kTest,        // Floats to bools.
  kLogical,     // Floats or bools to bools.
};

struct Reference {
  const char* op;
  Kind kind;
  int arity;
  double epsilons;
  Real (*function)(Real x, Real y);
};

Real Modulo(Real x, Real y) {
  const Real magnitude = std::fmod(std::fabs(x), std::fabs(y));
  const bool wraps = magnitude > 0 && std::signbit(x) != std::signbit(y);
  return std::copysign(wraps ? std::fabs(y) - magnitude : magnitude, y);
}

Real FloorDivide(Real x, Real y) {
  if (y == 0) return x / y;
  const Real left_over = std::fmod(std::fabs(x), std::fabs(y));
  const Real whole = std::round((std::fabs(x) - left_over) / std::fabs(y));
  return std::signbit(x) == std::signbit(y) ? whole
                                            : -(whole + (left_over > 0));
}

Real LogAddExp(Real x, Real y) {
  if (std::isnan(x) || std::isnan(y)) return NAN;
  const Real top = std::fmax(x, y);
  if (std::isinf(top)) return top;
  return top + std::log(std::exp(x - top) + std::exp(y - top));
}

// Ties, which only zeros of both signs can show, go to `y`.
Real Larger(Real x, Real y) { return x == y ? y : std::fmax(x, y); }
Real Smaller(Real x, Real y) { return x == y ? y : std::fmin(x, y); }

#define REFERENCE(op, kind, arity, epsilons, expression) \
  {op, Kind::kind, arity, epsilons,                      \
   [](Real x, [[maybe_unused]] Real y) -> Real { return expression; }}
#define UNARY(op, epsilons, expression) \
  REFERENCE(op, kArithmetic, 1, epsilons, expression)
#define BINARY(op, epsilons, expression) \
  REFERENCE(op, kArithmetic, 2, epsilons, expression)
#define LOGICAL(op, expression) REFERENCE(op, kLogical, 2, kExact, expression)

// Correctly rounded ops work in double: by way of Real they would round twice.
constexpr double D(Real x) { return static_cast<double>(x); }

constexpr Reference kReferences[] = {
    UNARY("negative", kExact, -x),
    UNARY("absolute", kExact, std::fabs(x)),
    UNARY("sign", kExact,
          x == 0 ? 0
                 : (std::isnan(x) ? x
                    : x > 0       ? 1
                                  : -1)),
    UNARY("square", kExact, D(x) * D(x)),
    UNARY("reciprocal", kExact, 1 / D(x)),
    UNARY("sqrt", kExact, std::sqrt(D(x))),
    UNARY("cbrt", kLibrary, std::cbrt(x)),
    UNARY("exp", kLibrary, std::exp(x)),
    UNARY("exp2", kLibrary, std::exp2(x)),
    UNARY("expm1", kLibrary, std::expm1(x)),
    UNARY("log", kLibrary, std::log(x)),
    UNARY("log2", kLibrary, std::log2(x)),
    UNARY("log10", kLibrary, std::log10(x)),
    UNARY("log1p", kLibrary, std::log1p(x)),
    UNARY("sin", kLibrary, std::sin(x)),
    UNARY("cos", kLibrary, std::cos(x)),
    UNARY("tan", kLibrary, std::tan(x)),
    UNARY("arcsin", kLibrary, std::asin(x)),
    UNARY("arccos", kLibrary, std::acos(x)),
    UNARY("arctan", kLibrary, std::atan(x)),
    UNARY("sinh", kLibrary, std::sinh(x)),
    UNARY("cosh", kLibrary, std::cosh(x)),
    UNARY("tanh", kLibrary, std::tanh(x)),
    UNARY("arcsinh", kLibrary, std::asinh(x)),
    UNARY("arccosh", kLibrary, std::acosh(x)),
    UNARY("arctanh", kLibrary, std::atanh(x)),
    UNARY("floor", kExact, std::floor(x)),
    UNARY("ceil", kExact, std::ceil(x)),
    UNARY("trunc", kExact, std::trunc(x)),
    UNARY("rint", kExact, std::nearbyint(x)),
    REFERENCE("isnan", kTest, 1, kExact, x != x),
    REFERENCE("isinf", kTest, 1, kExact, std::fabs(x) == HUGE_VALL),
    REFERENCE("isfinite", kTest, 1, kExact, std::fabs(x) < HUGE_VALL),
    BINARY("add", kExact, D(x) + D(y)),
    BINARY("subtract", kExact, D(x) - D(y)),
    BINARY("multiply", kExact, D(x) * D(y)),
    BINARY("divide", kExact, D(x) / D(y)),
    BINARY("power", kLibrary, std::pow(x, y)),
    BINARY("floor_divide", 2, FloorDivide(x, y)),
    BINARY("remainder", 1, Modulo(x, y)),
    BINARY("fmod", kExact, std::fmod(x, y)),
    BINARY("maximum", kExact, std::isunordered(x, y) ? NAN : Larger(x, y)),
    BINARY("minimum", kExact, std::isunordered(x, y) ? NAN : Smaller(x, y)),
    BINARY("fmax", kExact, Larger(x, y)),
    BINARY("fmin", kExact, Smaller(x, y)),
    BINARY("arctan2", kLibrary, std::atan2(x, y)),
    BINARY("hypot", kLibrary, std::hypot(x, y)),
    BINARY("logaddexp", kLibrary, LogAddExp(x, y)),
    BINARY("copysign", kExact, std::copysign(x, y)),
    LOGICAL("equal", x == y),
    LOGICAL("not_equal", x != y),
    LOGICAL("less", x < y),
    LOGICAL("less_equal", x <= y),
    LOGICAL("greater", x > y),
    LOGICAL("greater_equal", x >= y),
    LOGICAL("logical_and", x ? !!y : false),
    LOGICAL("logical_or", x ? true : !!y),
    LOGICAL("logical_xor", x ? !y : !!y),
    REFERENCE("logical_not", kLogical, 1, kExact, !x),
};

bool Accepts(const Reference& reference, DType dtype) {
  return dtype != DType::kBool || reference.kind == Kind::kLogical;
}

DType ResultOf(const Reference& reference, DType dtype) {
  return reference.kind == Kind::kArithmetic ? dtype : DType::kBool;
}

double TiniestOf(DType dtype) {
  return dtype == DType::kFloat32 ? FLT_TRUE_MIN : DBL_TRUE_MIN;
}

// The edges of the type and of the functions' domains, and ordinary values.
Array InterestingValues(DType dtype) {
  Array array = Array::Random(dtype, {60}, 4);
  const double largest = dtype == DType::kFloat32 ? FLT_MAX : DBL_MAX;
  for (const double magnitude :
       {0.0, TiniestOf(dtype), 1e-20, 0.1, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 80.0,
        800.0, 1e10, largest, HUGE_VAL}) {
    array.values.push_back(RoundTo(dtype, magnitude));
    array.values.push_back(RoundTo(dtype, -magnitude));
  }
  array.values.push_back(RoundTo(dtype, NAN));
  array.shape = {std::ssize(array.values)};
  return array;
}

// Applies the function to every pair of interesting values.
void CheckFunction(Context& context, const Reference& reference, DType dtype) {
  const Array row = InterestingValues(dtype);
  const int64_t count = row.shape[0];
  const DType result_type = ResultOf(reference, dtype);
  const DeviceArray xs(context.device, {dtype, {count, 1}, row.values});
  const DeviceArray ys(context.device, row);
  const DeviceArray out(context.device, result_type, {count, count});
  const View inputs[] = {xs.view(), ys.view()};
  Require(context.device.Elementwise(reference.op, inputs, reference.arity,
                                     out.view()));
  std::vector<double> expected;
  for (const double x : row.values) {
    for (const double y : row.values) {
      expected.push_back(RoundTo(result_type, D(reference.function(x, y))));
    }
  }
  // The two terms of logaddexp can cancel, leaving the error of the larger.
  const double floor = reference.op == std::string("logaddexp")
                           ? EpsilonOf(dtype)
                           : TiniestOf(dtype);
  context.checker.ExpectValues(
      out.Read().values, expected,
      reference.op + (" of " + Describe(row, Order::kRowMajor)),
      {.relative = reference.epsilons * EpsilonOf(dtype),
       .absolute = reference.epsilons * floor,
       .zeros_have_signs = true});
}

void CheckCast(Context& context, DType from, DType to) {
  Array expected = InterestingValues(from);
  // Any non-zero byte is true.
  if (from == DType::kBool) expected.values[0] = 2;
  const DeviceArray input(context.device, expected, Order::kReversed);
  const DeviceArray out(context.device, to, expected.shape, Order::kSpaced);
  Require(context.device.Cast(input.view(), out.view()));
  for (double& value : expected.values) {
    value = RoundTo(to, RoundTo(from, value));
  }
  context.checker.ExpectValues(
      out.Read().values, expected.values,
      "cast of " + Describe(expected, Order::kReversed),
      {.zeros_have_signs = true});
}

struct Shapes {
  Shape condition, x, y, out;
};

// "where" has the most operands, and all ops share its indexing.
void CheckIndexing(Context& context, const Shapes& shapes, DType dtype,
                   Order input_order, Order out_order) {
  const Array condition = Array::Random(DType::kBool, shapes.condition);
  const Array x = Array::Random(dtype, shapes.x);
  const Array y = Array::Random(dtype, shapes.y);
  const DeviceArray on_device[] = {{context.device, condition},
                                   {context.device, x, input_order},
                                   {context.device, y, out_order}};
  const View inputs[] = {on_device[0].view(), on_device[1].view(),
                         on_device[2].view()};
  const DeviceArray out(context.device, dtype, shapes.out, out_order);
  Require(context.device.Elementwise("where", inputs, 3, out.view()));

  const Array choices = condition.BroadcastTo(shapes.out);
  const Array chosen = x.BroadcastTo(shapes.out);
  Array expected = y.BroadcastTo(shapes.out);
  for (size_t i = 0; i < expected.values.size(); ++i) {
    if (choices.values[i] != 0) expected.values[i] = chosen.values[i];
  }
  context.checker.ExpectValues(out.Read().values, expected.values,
                               "where from " + Describe(x, input_order) +
                                   " to " + Describe(expected, out_order));
}

void CheckInPlace(Context& context, Order order) {
  Array x = Array::Random(DType::kFloat64, {1031, 7});
  const DeviceArray both(context.device, x, order);
  const View inputs[] = {both.view(), both.view()};
  Require(context.device.Elementwise("add", inputs, 2, both.view()));
  for (double& value : x.values) value *= 2;
  context.checker.ExpectValues(both.Read().values, x.values,
                               "add in place of " + Describe(x, order));
}

// Each kernel reads, back to front, what the one before it wrote. So it is
// wrong if it starts before that one has ended.
void CheckOrdering(Context& context, int64_t length) {
  constexpr int kSteps = 200;
  const DeviceArray one(context.device, Array::Filled(DType::kFloat32, {}, 1));
  const Array zeros = Array::Filled(DType::kFloat32, {length}, 0);
  const DeviceArray arrays[] = {{context.device, zeros},
                                {context.device, zeros}};
  for (int step = 0; step < kSteps; ++step) {
    View inputs[] = {arrays[step % 2].view(), one.view()};
    inputs[0].offset += length - 1;
    inputs[0].strides[0] = -1;
    Require(context.device.Elementwise("add", inputs, 2,
                                       arrays[1 - step % 2].view()));
  }
  context.checker.ExpectValues(arrays[0].Read().values,
                               std::vector<double>(length, kSteps),
                               "a chain of dependent kernels");
}

}  // namespace

void CheckResultTypes(const Backend& backend, Checker& checker) {
  for (const Reference& reference : kReferences) {
    for (const DType dtype : kValueTypes) {
      DType result = DType::kInt64;
      const Status status = backend.GetResultType(reference.op, dtype, &result);
      checker.Expect(Accepts(reference, dtype)
                         ? status.ok() && result == ResultOf(reference, dtype)
                         : status.code == Code::kUnsupported,
                     std::string("the result type of ") + reference.op);
    }
  }
}

void CheckElementwise(Context& context) {
  const Shapes kShapes[] = {
      {{}, {}, {}, {}},
      {{0}, {1}, {}, {0}},
      {{3, 1, 5}, {0, 1}, {5}, {3, 0, 5}},
      {{5}, {5}, {5}, {5}},
      {{10007}, {10007}, {}, {10007}},
      {{129, 33}, {129, 33}, {129, 33}, {129, 33}},
      {{257, 1}, {257, 13}, {13}, {257, 13}},
      {{1}, {2, 1, 301}, {3, 1}, {2, 3, 301}},
      {{2, 1, 2, 1, 3, 1, 2, 3},
       {2, 3, 2, 2, 3, 2, 2, 3},
       {2, 2, 1},
       {2, 3, 2, 2, 3, 2, 2, 3}},
  };
  for (const DType dtype : kValueTypes) {
    for (const Reference& reference : kReferences) {
      if (Accepts(reference, dtype)) CheckFunction(context, reference, dtype);
    }
    for (const DType to : kValueTypes) CheckCast(context, dtype, to);
    for (const Shapes& shapes : kShapes) {
      for (const Order input_order : kOrders) {
        for (const Order out_order : kOrders) {
          CheckIndexing(context, shapes, dtype, input_order, out_order);
        }
      }
    }
  }
  for (const Order order : kOrders) CheckInPlace(context, order);
  CheckOrdering(context, 8000009);
}

}  // namespace insitu::device::selfcheck
