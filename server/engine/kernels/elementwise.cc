#include <cmath>
#include <functional>
#include <string>

#include "common/base/errors.h"
#include "server/engine/kernel.h"
#include "server/engine/kernels/loops.h"
#include "server/engine/kernels/scalar_math.h"
#include "server/engine/kernels/simd.h"

namespace insitu {
namespace {

template <typename... T>
struct Types {};
using Bool = Types<bool>;
using Floats = Types<double, float>;
using Integers = Types<int64_t, int32_t, int16_t, int8_t, uint64_t, uint32_t,
                       uint16_t, uint8_t>;
using Text = Types<std::string>;

// An op's inner loops, by the number of its inputs' element type.
using LoopTable = std::array<InnerLoop, kDTypeCount + 1>;

// The result is a T, or a bool if that is what the function gives.
template <typename T, typename Function>
void Loop(Stretch s) {
  const T* x = s.in<T>(0);
  if constexpr (std::is_invocable_v<Function, T>) {
    using Given = std::invoke_result_t<Function, T>;
    using Result = std::conditional_t<std::is_same_v<Given, bool>, bool, T>;
    for (int64_t i = 0; i < s.length; ++i) {
      s.out<Result>()[i] = static_cast<Result>(Function{}(x[i * s.steps[0]]));
    }
  } else {
    using Given = std::invoke_result_t<Function, T, T>;
    using Result = std::conditional_t<std::is_same_v<Given, bool>, bool, T>;
    const T* y = s.in<T>(1);
    for (int64_t i = 0; i < s.length; ++i) {
      s.out<Result>()[i] =
          static_cast<Result>(Function{}(x[i * s.steps[0]], y[i * s.steps[1]]));
    }
  }
}

template <typename T, simd::UnaryOp kOp>
void SimdUnaryLoop(Stretch s) {
  const T* x = s.in<T>(0);
  if (s.steps[0] != 1) {
    for (int64_t i = 0; i < s.length; ++i) s.out<T>()[i] = x[i * s.steps[0]];
    x = s.out<T>();
  }
  simd::Apply(kOp, x, s.out<T>(), s.length);
}

template <typename T, simd::BinaryOp kOp, typename Function>
void SimdBinaryLoop(Stretch s) {
  constexpr int64_t kShortestWorthDispatch = 8;
  auto is_dense = [](int64_t step) { return step == 0 || step == 1; };
  if (s.length < kShortestWorthDispatch || !is_dense(s.steps[0]) ||
      !is_dense(s.steps[1])) {
    return Loop<T, Function>(s);
  }
  simd::Apply(kOp, s.in<T>(0), s.steps[0], s.in<T>(1), s.steps[1], s.out<T>(),
              s.length);
}

// Collects each op's loops, one group of types at a time.
class Ufuncs {
 public:
  template <typename... Groups, typename Function>
  void Add(std::string_view name, Function) {
    (AddGroup<Function>(tables_[name], Groups{}), ...);
  }

  template <simd::UnaryOp kOp>
  void AddSimd(std::string_view name) {
    SetFloats(name, SimdUnaryLoop<double, kOp>, SimdUnaryLoop<float, kOp>);
  }

  template <simd::BinaryOp kOp, typename Function>
  void AddSimd(std::string_view name, Function) {
    SetFloats(name, SimdBinaryLoop<double, kOp, Function>,
              SimdBinaryLoop<float, kOp, Function>);
  }

  void AddTo(KernelTable& kernels) const {
    for (const auto& [name, loops] : tables_) {
      kernels[name].run = [loops](const KernelCall& call) {
        return RunElementwise(call,
                              loops[static_cast<int>(call.inputs[0].dtype())]);
      };
    }
  }

 private:
  template <typename Function, typename... T>
  static void AddGroup(LoopTable& loops, Types<T...>) {
    ((loops[static_cast<int>(DTypeOf<T>())] = Loop<T, Function>), ...);
  }

  void SetFloats(std::string_view name, InnerLoop wide, InnerLoop narrow) {
    tables_[name][static_cast<int>(DType::kFloat64)] = wide;
    tables_[name][static_cast<int>(DType::kFloat32)] = narrow;
  }

  absl::flat_hash_map<std::string_view, LoopTable> tables_;
};

// Overloaded functions cannot be template arguments, so these wrap them.
#define UNARY(expression) [](auto x) { return expression; }
#define BINARY(expression) [](auto x, auto y) { return expression; }

void AddArithmetic(Ufuncs& u) {
  using simd::BinaryOp;
  u.AddSimd<BinaryOp::kAdd>("add", std::plus{});
  u.AddSimd<BinaryOp::kSubtract>("subtract", std::minus{});
  u.AddSimd<BinaryOp::kMultiply>("multiply", std::multiplies{});
  u.AddSimd<BinaryOp::kDivide>("divide", std::divides{});
  u.Add<Integers>("add", std::plus{});
  u.Add<Integers>("subtract", std::minus{});
  u.Add<Integers>("multiply", std::multiplies{});
  u.Add<Bool>("add", std::logical_or{});
  u.Add<Bool>("multiply", std::logical_and{});
  u.Add<Floats, Integers>("negative", std::negate{});
  u.Add<Floats, Integers>("positive", UNARY(x));
  u.Add<Floats, Integers, Bool>("absolute", UNARY(scalar::Absolute(x)));
  u.Add<Floats>("fabs", UNARY(std::fabs(x)));
  u.Add<Floats, Integers>("sign", UNARY(scalar::Sign(x)));
  u.Add<Floats, Integers>("square", UNARY(x * x));
  u.Add<Floats, Integers>("reciprocal", UNARY(scalar::Reciprocal(x)));
  u.Add<Floats, Integers>("power", BINARY(scalar::Power(x, y)));
  u.Add<Floats, Integers>("floor_divide", BINARY(scalar::FloorDivide(x, y)));
  u.Add<Floats, Integers>("remainder", BINARY(scalar::Remainder(x, y)));
  u.Add<Floats, Integers>("fmod", BINARY(scalar::Fmod(x, y)));
  u.Add<Floats, Integers, Bool>("maximum", BINARY(scalar::Maximum(x, y)));
  u.Add<Floats, Integers, Bool>("minimum", BINARY(scalar::Minimum(x, y)));
  u.Add<Floats, Integers, Bool>("fmax",
                                BINARY(scalar::MaximumSkippingNan(x, y)));
  u.Add<Floats, Integers, Bool>("fmin",
                                BINARY(scalar::MinimumSkippingNan(x, y)));
  u.Add<Floats>("copysign", BINARY(std::copysign(x, y)));
  u.Add<Floats>("floor", UNARY(std::floor(x)));
  u.Add<Floats>("ceil", UNARY(std::ceil(x)));
  u.Add<Floats>("trunc", UNARY(std::trunc(x)));
  u.Add<Floats>("rint", UNARY(std::nearbyint(x)));
  for (std::string_view name : {"floor", "ceil", "trunc"}) {
    u.Add<Integers, Bool>(name, UNARY(x));
  }
}

void AddTranscendentals(Ufuncs& u) {
  using std::numbers::pi_v;
  u.AddSimd<simd::UnaryOp::kExp>("exp");
  u.AddSimd<simd::UnaryOp::kLog>("log");
  u.AddSimd<simd::UnaryOp::kSqrt>("sqrt");
  u.Add<Floats>("cbrt", UNARY(std::cbrt(x)));
  u.Add<Floats>("exp2", UNARY(std::exp2(x)));
  u.Add<Floats>("expm1", UNARY(std::expm1(x)));
  u.Add<Floats>("log2", UNARY(std::log2(x)));
  u.Add<Floats>("log10", UNARY(std::log10(x)));
  u.Add<Floats>("log1p", UNARY(std::log1p(x)));
  u.Add<Floats>("logaddexp", BINARY(scalar::LogAddExp(x, y)));
  u.Add<Floats>("sin", UNARY(std::sin(x)));
  u.Add<Floats>("cos", UNARY(std::cos(x)));
  u.Add<Floats>("tan", UNARY(std::tan(x)));
  u.Add<Floats>("arcsin", UNARY(std::asin(x)));
  u.Add<Floats>("arccos", UNARY(std::acos(x)));
  u.Add<Floats>("arctan", UNARY(std::atan(x)));
  u.Add<Floats>("arctan2", BINARY(std::atan2(x, y)));
  u.Add<Floats>("hypot", BINARY(std::hypot(x, y)));
  u.Add<Floats>("sinh", UNARY(std::sinh(x)));
  u.Add<Floats>("cosh", UNARY(std::cosh(x)));
  u.Add<Floats>("tanh", UNARY(std::tanh(x)));
  u.Add<Floats>("arcsinh", UNARY(std::asinh(x)));
  u.Add<Floats>("arccosh", UNARY(std::acosh(x)));
  u.Add<Floats>("arctanh", UNARY(std::atanh(x)));
  u.Add<Floats>("deg2rad", UNARY(x * (pi_v<decltype(x)> / 180)));
  u.Add<Floats>("rad2deg", UNARY(x * (180 / pi_v<decltype(x)>)));
}

bool SameText(const std::string& x, const std::string& y) {
  return x == y && x != kMissingString;
}

void AddLogic(Ufuncs& u) {
  u.Add<Floats, Integers, Bool>("equal", std::equal_to{});
  u.Add<Floats, Integers, Bool>("not_equal", std::not_equal_to{});
  u.Add<Floats, Integers, Bool>("less", std::less{});
  u.Add<Floats, Integers, Bool>("less_equal", std::less_equal{});
  u.Add<Floats, Integers, Bool>("greater", std::greater{});
  u.Add<Floats, Integers, Bool>("greater_equal", std::greater_equal{});
  u.Add<Text>("equal",
              [](const auto& x, const auto& y) { return SameText(x, y); });
  u.Add<Text>("not_equal",
              [](const auto& x, const auto& y) { return !SameText(x, y); });
  u.Add<Text>("isnan", [](const auto& x) { return x == kMissingString; });
  u.Add<Floats>("isnan", UNARY(std::isnan(x)));
  u.Add<Floats>("isinf", UNARY(std::isinf(x)));
  u.Add<Floats>("isfinite", UNARY(std::isfinite(x)));
  u.Add<Floats>("signbit", UNARY(std::signbit(x)));
  u.Add<Bool>("logical_not", std::logical_not{});
  u.Add<Bool>("logical_and", std::bit_and{});
  u.Add<Bool>("logical_or", std::bit_or{});
  u.Add<Bool>("logical_xor", std::bit_xor{});
  u.Add<Bool>("invert", std::logical_not{});
  u.Add<Integers>("invert", std::bit_not{});
  u.Add<Integers, Bool>("bitwise_and", std::bit_and{});
  u.Add<Integers, Bool>("bitwise_or", std::bit_or{});
  u.Add<Integers, Bool>("bitwise_xor", std::bit_xor{});
}

#undef UNARY
#undef BINARY

bool HasNegativeInteger(const Tensor& tensor) {
  bool found = false;
  VisitAmong<int64_t, int32_t, int16_t, int8_t>(tensor.dtype(), [&]<class T>() {
    ForEachRun({&tensor}, [&](Dims offsets, Dims steps, int64_t length) {
      const T* x = tensor.data<T>() + offsets[0];
      for (int64_t i = 0; i < length; ++i) found |= x[i * steps[0]] < 0;
    });
  });
  return found;
}

}  // namespace

void AddElementwiseKernels(KernelTable& kernels) {
  Ufuncs ufuncs;
  AddArithmetic(ufuncs);
  AddTranscendentals(ufuncs);
  AddLogic(ufuncs);
  ufuncs.AddTo(kernels);

  KernelFn& power = kernels["power"].run;
  power = [unchecked = power](const KernelCall& call) {
    absl::StatusOr<Tensors> result = unchecked(call);
    if (result.ok() && (*result)[0].size() > 0 &&
        HasNegativeInteger(call.inputs[1])) {
      result =
          DataError("integers cannot be raised to negative integer powers");
    }
    return result;
  };
}

}  // namespace insitu
