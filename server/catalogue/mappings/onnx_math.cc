// ONNX's elementwise ops, activations and matrix products.
#include <cmath>
#include <limits>
#include <numbers>

#include "common/ops/shape_rules.h"
#include "server/catalogue/mappings/onnx_lengths.h"
#include "server/catalogue/mappings/onnx_table.h"
#include "server/catalogue/mappings/recipes.h"

namespace insitu::native {
namespace {

Expr Scaled(const Call& c, const Expr& x, double factor) {
  return c.Op("multiply", {x, c.lowering.Float(factor)});
}
Expr Shifted(const Call& c, const Expr& x, double term) {
  return c.Op("add", {x, c.lowering.Float(term)});
}
Expr IsNegative(const Call& c, const Expr& x) {
  return c.Op("less", {x, c.lowering.Integer(0)});
}

Expr Add(const Call& c) {
  return WithComputedLengths(c, c.Op("add", {c.in[0], c.in[1]}),
                             [](int64_t x, int64_t y, int64_t* result) {
                               return !__builtin_add_overflow(x, y, result);
                             });
}

Expr Sub(const Call& c) {
  return WithComputedLengths(c, c.Op("subtract", {c.in[0], c.in[1]}),
                             [](int64_t x, int64_t y, int64_t* result) {
                               return !__builtin_sub_overflow(x, y, result);
                             });
}

Expr Mul(const Call& c) {
  return WithComputedLengths(c, c.Op("multiply", {c.in[0], c.in[1]}),
                             [](int64_t x, int64_t y, int64_t* result) {
                               return !__builtin_mul_overflow(x, y, result);
                             });
}

Expr Div(const Call& c) {
  return WithComputedLengths(c, recipes::Quotient(c.lowering, c.in[0], c.in[1]),
                             [](int64_t x, int64_t y, int64_t* result) {
                               if (y > 0) *result = x / y;
                               return y > 0;
                             });
}

Expr Mod(const Call& c) {
  if (c.Int("fmod") != 0) return c.Op("fmod", {c.in[0], c.in[1]});
  if (IsFloat(c.type().dtype)) return PlanError("for floats, `fmod` must be 1");
  return c.Op("remainder", {c.in[0], c.in[1]});
}

Expr Pow(const Call& c) {
  if (IsFloat(c.type(0).dtype) || IsFloat(c.type(1).dtype))
    return c.Op("power", {c.in[0], c.in[1]});
  // A negative power of an integer is truncated, as its reciprocal is.
  const Expr base = c.Op("where", {IsNegative(c, c.in[1]),
                                   c.Op("reciprocal", {c.in[0]}), c.in[0]});
  const Expr size = c.Op(
      "absolute", {c.lowering.Cast(c.in[1], WidestOfKind(c.type(1).dtype))});
  return c.Op("power", {c.lowering.Cast(base, DType::kUint64),
                        c.lowering.Cast(size, DType::kUint64)});
}

Expr FoldInputs(const Call& c, std::string_view op) {
  Expr result = c.in[0];
  for (size_t i = 1; i < c.in.size(); ++i) result = c.Op(op, {result, c.in[i]});
  return result;
}

Expr Max(const Call& c) { return FoldInputs(c, "maximum"); }
Expr Min(const Call& c) { return FoldInputs(c, "minimum"); }
Expr Sum(const Call& c) { return FoldInputs(c, "add"); }
Expr Mean(const Call& c) {
  return c.Op("divide", {Sum(c), c.lowering.Integer(std::ssize(c.in))});
}

Expr IsInf(const Call& c) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  // NaN equals nothing.
  auto equals = [&](std::string_view wanted, double value) {
    return c.Op(
        "equal",
        {c.in[0], c.lowering.Float(c.Int(wanted) != 0 ? value : std::nan(""))});
  };
  return c.Op("logical_or", {equals("detect_positive", kInfinity),
                             equals("detect_negative", -kInfinity)});
}

Expr Where(const Call& c) {
  const DType dtype = c.type(1).dtype;
  if (!IsReal(dtype) && dtype != DType::kString) return LeaveToRuntime();
  return c.Op("where", {c.in[0], c.in[1], c.in[2]});
}

// A bound that is left out is the end of the type's finite range.
Expr Clip(const Call& c) {
  const DType dtype = c.type().dtype;
  Expr result = c.in[0];
  for (const size_t input : {1, 2}) {
    const std::string_view name = input == 1 ? "min" : "max";
    if (c.Has(input) && c.type(input).rank() != 0) return LeaveToRuntime();
    if (!c.Has(input) && !IsFloat(dtype)) continue;
    Operand bound =
        c.lowering.Float((input == 1 ? -1 : 1) * recipes::LargestFinite(dtype));
    if (c.Find(name) != nullptr) bound = c.Float(name);
    result = c.Op(input == 1 ? "maximum" : "minimum",
                  {result, c.Has(input) ? c.in[input] : bound});
  }
  return result;
}

// The input, but `negative` where it is below zero.
Expr Rectified(const Call& c, const Expr& negative) {
  return c.Op("where", {IsNegative(c, c.in[0]), negative, c.in[0]});
}

Expr Relu(const Call& c) {
  return c.Op("maximum", {c.in[0], c.lowering.Integer(0)});
}
Expr LeakyRelu(const Call& c) {
  return Rectified(c, c.Op("multiply", {c.in[0], c.Float("alpha")}));
}

Expr PRelu(const Call& c) {
  RETURN_IF_ERROR(CheckBroadcastsTo(c, c.in[1], c.type().shape));
  return Rectified(c, c.Op("multiply", {c.in[0], c.in[1]}));
}

Expr ThresholdedRelu(const Call& c) {
  return c.Op("where", {c.Op("greater", {c.in[0], c.Float("alpha")}), c.in[0],
                        c.lowering.Integer(0)});
}

Expr Elu(const Call& c) {
  return Rectified(
      c, c.Op("multiply", {c.Op("expm1", {c.in[0]}), c.Float("alpha")}));
}
Expr Selu(const Call& c) {
  return c.Op("multiply", {Elu(c), c.Float("gamma")});
}

Expr Celu(const Call& c) {
  const Expr curve =
      c.Op("expm1", {c.Op("divide", {c.in[0], c.Float("alpha")})});
  return Rectified(c, c.Op("multiply", {curve, c.Float("alpha")}));
}

Expr Sigmoid(const Call& c) { return recipes::Sigmoid(c.lowering, c.in[0]); }

Expr Swish(const Call& c) {
  return c.Op("multiply",
              {c.in[0],
               recipes::Sigmoid(
                   c.lowering, c.Op("multiply", {c.in[0], c.Float("alpha")}))});
}

Expr WithinZeroAndOne(const Call& c, const Expr& x) {
  return c.Op("clip", {x, c.lowering.Integer(0), c.lowering.Integer(1)});
}

Expr HardSigmoid(const Call& c) {
  return WithinZeroAndOne(
      c, c.Op("add", {c.Op("multiply", {c.in[0], c.Float("alpha")}),
                      c.Float("beta")}));
}

Expr HardSwish(const Call& c) {
  return c.Op("multiply",
              {c.in[0], WithinZeroAndOne(
                            c, Shifted(c, Scaled(c, c.in[0], 1.0 / 6), 0.5))});
}

Expr Softplus(const Call& c) {
  return c.Op("logaddexp", {c.in[0], c.lowering.Float(0)});
}
Expr Softsign(const Call& c) {
  return c.Op("divide", {c.in[0], Shifted(c, c.Op("absolute", {c.in[0]}), 1)});
}
Expr Mish(const Call& c) {
  return c.Op("multiply", {c.in[0], c.Op("tanh", {Softplus(c)})});
}

// The exact form needs erf, which is not among our ops.
Expr Gelu(const Call& c) {
  if (c.Find("approximate")->s() != "tanh") return LeaveToRuntime();
  const Operand& x = c.in[0];
  const Expr cubic = c.Op(
      "multiply", {x, Shifted(c, Scaled(c, c.Op("square", {x}), 0.044715), 1)});
  const Expr curve =
      c.Op("tanh", {Scaled(c, cubic, std::sqrt(2 / std::numbers::pi))});
  return c.Op("multiply", {Scaled(c, x, 0.5), Shifted(c, curve, 1)});
}

Expr Gemm(const Call& c) {
  if (c.type(0).rank() != 2 || c.type(1).rank() != 2)
    return PlanError("`A` and `B` must be matrices");
  auto factor = [&](size_t input, std::string_view flag) {
    return c.Int(flag) != 0 ? c.Op("transpose", {c.in[input]}) : c.in[input];
  };
  auto times = [&](const Expr& x, std::string_view name) -> Expr {
    const double scale = c.Find(name)->f();
    if (scale == 1) return x;
    return IsFloat(c.type().dtype) ? Scaled(c, x, scale) : LeaveToRuntime();
  };
  ASSIGN_OR_RETURN(
      Operand product,
      times(c.Op("matmul", {factor(0, "transA"), factor(1, "transB")}),
            "alpha"));
  if (!c.Has(2)) return product;
  RETURN_IF_ERROR(
      CheckBroadcastsTo(c, c.in[2], c.lowering.type(product).shape));
  // As in BLAS, not even a NaN in `C` counts then.
  if (c.Find("beta")->f() == 0) return product;
  return c.Op("add", {product, times(c.in[2], "beta")});
}

}  // namespace

Rules MathRules() {
  constexpr Role kInSteps = Role::kInSteps;
  return {
      {"Abs", 6, "absolute"},
      {"Neg", 6, "negative"},
      {"Sign", 9, "sign"},
      {"Floor", 6, "floor"},
      {"Ceil", 6, "ceil"},
      {"Round", 11, "rint"},
      {"Reciprocal", 6, "reciprocal"},
      {"Sqrt", 6, "sqrt"},
      {"Exp", 6, "exp"},
      {"Log", 6, "log"},
      {"Sin", 7, "sin"},
      {"Cos", 7, "cos"},
      {"Tan", 7, "tan"},
      {"Asin", 7, "arcsin"},
      {"Acos", 7, "arccos"},
      {"Atan", 7, "arctan"},
      {"Sinh", 9, "sinh"},
      {"Cosh", 9, "cosh"},
      {"Tanh", 6, "tanh"},
      {"Asinh", 9, "arcsinh"},
      {"Acosh", 9, "arccosh"},
      {"Atanh", 9, "arctanh"},
      {"Add", 7, {}, Add},
      {"Sub", 7, {}, Sub},
      {"Mul", 7, {}, Mul},
      {"Div", 7, {}, Div},
      {"Mod", 10, {}, Mod},
      {"Pow", 7, {}, Pow},
      {"Max", 6, {}, Max},
      {"Min", 6, {}, Min},
      {"Sum", 6, {}, Sum, kInSteps},
      {"Mean", 6, {}, Mean, kInSteps},
      {"Clip", 6, {}, Clip},
      {"MatMul", 1, "matmul"},
      {"Gemm", 7, {}, Gemm, kInSteps},

      {"Equal", 7, "equal", nullptr, Role::kAnyType},
      {"Less", 7, "less"},
      {"LessOrEqual", 12, "less_equal"},
      {"Greater", 7, "greater"},
      {"GreaterOrEqual", 12, "greater_equal"},
      {"IsNaN", 9, "isnan"},
      {"IsInf", 10, {}, IsInf},
      {"Not", 1, "logical_not"},
      {"And", 7, "logical_and"},
      {"Or", 7, "logical_or"},
      {"Xor", 7, "logical_xor"},
      {"BitwiseNot", 18, "invert"},
      {"BitwiseAnd", 18, "bitwise_and"},
      {"BitwiseOr", 18, "bitwise_or"},
      {"BitwiseXor", 18, "bitwise_xor"},
      {"Where", 9, {}, Where, Role::kAnyType},

      {"Relu", 6, {}, Relu},
      {"LeakyRelu", 6, {}, LeakyRelu, kInSteps},
      {"PRelu", 7, {}, PRelu},
      {"ThresholdedRelu", 10, {}, ThresholdedRelu, kInSteps},
      {"Elu", 6, {}, Elu, kInSteps},
      {"Selu", 6, {}, Selu, kInSteps},
      {"Celu", 12, {}, Celu, kInSteps},
      {"Sigmoid", 6, {}, Sigmoid, kInSteps},
      {"Swish", 24, {}, Swish, kInSteps},
      {"HardSigmoid", 6, {}, HardSigmoid, kInSteps},
      {"HardSwish", 14, {}, HardSwish, kInSteps},
      {"Softplus", 1, {}, Softplus, kInSteps},
      {"Softsign", 1, {}, Softsign, kInSteps},
      {"Mish", 18, {}, Mish, kInSteps},
      {"Gelu", 20, {}, Gelu, kInSteps},
  };
}

}  // namespace insitu::native
