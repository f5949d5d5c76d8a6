#include <algorithm>
#include <array>
#include <limits>
#include <random>
#include <string>
#include <utility>

#include "common/base/errors.h"
#include "server/engine/kernel.h"
#include "server/engine/kernels/loops.h"
#include "server/engine/kernels/simd.h"

namespace insitu {
namespace {

template <typename T>
constexpr bool kIsInteger = std::is_integral_v<T> && !std::is_same_v<T, bool>;

template <typename Visitor>
void VisitReal(DType dtype, Visitor&& visit) {
  if (!VisitArithmetic(dtype, visit)) VisitAmong<_Float16>(dtype, visit);
}

template <typename To, typename From>
To Convert(From x) {
  if constexpr (kIsInteger<To> && !std::is_integral_v<From>) {
    // C++ leaves NaN and values out of range undefined.
    using Limits = std::numeric_limits<To>;
    const auto wide = static_cast<double>(x);
    if (!(wide > static_cast<double>(Limits::lowest())))
      return Limits::lowest();
    if (wide >= static_cast<double>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(x);  // NOLINT(bugprone-signed-char-misuse)
}

template <typename To, typename From>
void ConvertLoop(Stretch s) {
  // Tables are read as float64, and most models take float32.
  if constexpr (std::is_same_v<From, double> && std::is_same_v<To, float>) {
    if (s.steps[0] == 1)
      return simd::Narrow(s.in<From>(0), s.out<To>(), s.length);
  }
  for (int64_t i = 0; i < s.length; ++i) {
    s.out<To>()[i] = Convert<To>(s.in<From>(0)[i * s.steps[0]]);
  }
}

// Brings integers within the range of `target`, keeping their type.
absl::StatusOr<Tensor> ClampIntegers(const Tensor& x, DType target) {
  const int64_t value_bits = 8 * SizeOf(target) - (IsSigned(target) ? 1 : 0);
  const uint64_t highest = ~uint64_t{0} >> (64 - value_bits);
  const int64_t lowest = IsSigned(target) ? ~static_cast<int64_t>(highest) : 0;
  ASSIGN_OR_RETURN(Tensor clamped, Tensor::Allocate(x.dtype(), x.shape()));
  clamped.CopyFrom(x);
  VisitArithmetic(x.dtype(), [&]<typename T>() {
    if constexpr (kIsInteger<T>) {
      for (T& value : absl::MakeSpan(clamped.mutable_data<T>(), x.size())) {
        if (std::cmp_less(value, lowest)) value = static_cast<T>(lowest);
        if (std::cmp_greater(value, highest)) value = static_cast<T>(highest);
      }
    }
  });
  return clamped;
}

absl::StatusOr<Tensors> Astype(const KernelCall& call) {
  Tensor x = call.inputs[0];
  const DType target = call.outputs[0].dtype;
  if (x.dtype() == target) return OneOutput(std::move(x));
  if (const auto* overflow = call.attributes.Find<std::string>("overflow")) {
    ASSIGN_OR_RETURN(const Tensor given, x.Contiguous());
    ASSIGN_OR_RETURN(x, ClampIntegers(given, target));
    if (*overflow == "error" && !x.SameBits(given)) {
      return PlanError("an integer is out of bounds for ", target);
    }
  }
  InnerLoop loop = nullptr;
  VisitReal(x.dtype(), [&]<typename From>() {
    VisitReal(target, [&]<typename To>() { loop = ConvertLoop<To, From>; });
  });
  return RunElementwise(
      {call.attributes, {&x, 1}, call.outputs, call.graph, call.node}, loop);
}

template <typename T>
void WhereLoop(Stretch s) {
  for (int64_t i = 0; i < s.length; ++i) {
    s.out<T>()[i] = s.in<bool>(0)[i * s.steps[0]] ? s.in<T>(1)[i * s.steps[1]]
                                                  : s.in<T>(2)[i * s.steps[2]];
  }
}

absl::StatusOr<Tensors> Where(const KernelCall& call) {
  InnerLoop loop = WhereLoop<std::string>;
  VisitReal(call.outputs[0].dtype, [&]<typename T>() { loop = WhereLoop<T>; });
  return RunElementwise(call, loop);
}

// A copy and not a view, so that no tensor is larger than the memory behind it.
absl::StatusOr<Tensors> BroadcastLike(const KernelCall& call) {
  return OneOutput(
      call.inputs[0].BroadcastTo(call.outputs[0].shape).Contiguous());
}

// The standard fixes the generator's bits, but not its distributions'.
absl::StatusOr<Tensors> Uniform(const KernelCall& call) {
  ASSIGN_OR_RETURN(Tensor result, call.AllocateOutput());
  const auto* seed = call.attributes.Find<int64_t>("seed");
  std::mt19937_64 bits(seed != nullptr ? *seed : std::random_device()());
  std::generate_n(result.mutable_data<double>(), result.size(),
                  [&] { return static_cast<double>(bits() >> 11) * 0x1p-53; });
  return OneOutput(std::move(result));
}

}  // namespace

void AddConversionKernels(KernelTable& kernels) {
  kernels["astype"].run = Astype;
  kernels["where"].run = Where;
  kernels["broadcast_like"].run = BroadcastLike;
  kernels["broadcast_to"].run = BroadcastLike;
  kernels["uniform"].run = Uniform;
}

}  // namespace insitu
