#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <utility>

#include "server/engine/cuda/element_functions.h"
#include "server/engine/cuda/kernels.h"
#include "server/engine/cuda/launch.cuh"
#include "server/engine/cuda/layout.h"

namespace insitu::device::cuda {
namespace {

// The layout's first axis is cut into this many parts, and a thread takes the
// same position in each. It thus locates only one element, and has several
// reads in flight before it uses the first.
constexpr int kParts = 4;

// The output is operand 0.
struct Job {
  Layout layout;
  int64_t part_size;  // The last parts may be shorter, or empty.
  Offsets part_stride;
  void* data[kMaxOperands];
};

template <typename Function, typename... Inputs, size_t... kInputs>
__device__ void ApplyAt(const Job& job, int64_t index,
                        std::index_sequence<kInputs...>) {
  const Offsets first = job.layout.Locate(index);
  const auto exists = [&](int part) {
    return index + part * job.part_size < job.layout.size;
  };
  const auto offset = [&](int operand, int part) {
    return first.of[operand] + part * job.part_stride.of[operand];
  };
  const auto load = [&]<typename T>(T, int operand) {
    struct {
      T values[kParts] = {};
    } batch;
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      if (exists(part)) {
        batch.values[part] = Load<T>(job.data[operand], offset(operand, part));
      }
    }
    return batch;
  };
  const auto apply = [&](const auto&... batches) {
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      const auto result = Function()(batches.values[part]...);
      if (exists(part)) Store(job.data[0], offset(0, part), result);
    }
  };
  apply(load(Inputs{}, kInputs + 1)...);
}

template <typename Function, typename... Inputs>
__global__ void __launch_bounds__(kBlockThreads)
    ElementwiseKernel(const __grid_constant__ Job job) {
  AwaitEarlierKernels();
  const int64_t index = int64_t{blockIdx.x} * kBlockThreads + threadIdx.x;
  if (index >= job.part_size) return;
  ApplyAt<Function, Inputs...>(job, index,
                               std::index_sequence_for<Inputs...>());
}

using Kernel = void (*)(Job);

template <FloatOrBool T>
constexpr DType kDTypeOf = std::same_as<T, bool>    ? DType::kBool
                           : std::same_as<T, float> ? DType::kFloat32
                                                    : DType::kFloat64;

struct Overload {
  std::string_view op;
  Kernel kernel = nullptr;
  size_t arity = 0;
  DType inputs[kMaxOperands - 1] = {};
  DType result = {};
};

// Room for each function on bool, float32 and float64.
template <typename... Functions>
constexpr size_t MostOverloads(FunctionList<Functions...>) {
  return 3 * sizeof...(Functions);
}

class Catalogue {
 public:
  template <typename... Functions>
  constexpr explicit Catalogue(FunctionList<Functions...>) {
    (AddForTypes<Functions, bool, float, double>(), ...);
  }

  // `operand` is the type of the op's last input.
  Status Find(std::string_view op, DType operand,
              const Overload** found) const {
    for (const Overload& overload : std::span(overloads_, count_)) {
      if (overload.op == op && overload.inputs[overload.arity - 1] == operand) {
        *found = &overload;
        return {};
      }
    }
    return Error(Code::kUnsupported, "there is no kernel for \"%.*s\" on %s",
                 static_cast<int>(std::min<size_t>(op.size(), 80)), op.data(),
                 NameOf(operand));
  }

 private:
  template <typename Function, typename... Types>
  constexpr void AddForTypes() {
    (AddIfDefined<Function, Types>(), ...);
    (AddIfDefined<Function, Types, Types>(), ...);
    (AddIfDefined<Function, bool, Types, Types>(), ...);
  }

  template <typename Function, typename... Inputs>
  constexpr void AddIfDefined() {
    if constexpr (std::invocable<Function, Inputs...>) {
      overloads_[count_++] = {
          .op = Function::kName,
          .kernel = ElementwiseKernel<Function, Inputs...>,
          .arity = sizeof...(Inputs),
          .inputs = {kDTypeOf<Inputs>...},
          .result = kDTypeOf<std::invoke_result_t<Function, Inputs...>>};
    }
  }

  Overload overloads_[MostOverloads(NamedFunctions())];
  size_t count_ = 0;
};

constexpr Catalogue kCatalogue{NamedFunctions()};

Status Run(Queue& queue, Kernel kernel, std::span<const Tensor> inputs,
           const Tensor& out) {
  if (out.size() == 0) return {};
  std::array<Tensor, kMaxOperands> tensors = {out};
  std::copy(inputs.begin(), inputs.end(), tensors.begin() + 1);
  Job job = {};
  job.layout = MakeLayout({tensors.data(), inputs.size() + 1});
  const int64_t part_extent = CeilDiv(job.layout.shape[0], kParts);
  job.part_size = job.layout.size / job.layout.shape[0] * part_extent;
  job.layout.Advance(job.part_stride, 0, part_extent);
  for (int i = 0; i < kMaxOperands; ++i) job.data[i] = tensors[i].data;
  return Launch(queue, kernel, CeilDiv(job.part_size, kBlockThreads), job);
}

}  // namespace

Status InspectKernels(bool* launch_early) {
  cudaFuncAttributes attributes;
  INSITU_DEVICE_TRY(ToStatus(
      cudaFuncGetAttributes(&attributes, ElementwiseKernel<Negative, float>)));
  // What counts is the architecture that the code was built for, not the
  // device's: AwaitEarlierKernels is empty in code for older ones.
  *launch_early = attributes.ptxVersion >= 90;
  return {};
}

Status GetResultType(std::string_view op, DType operand, DType* result) {
  const Overload* overload = nullptr;
  INSITU_DEVICE_TRY(kCatalogue.Find(op, operand, &overload));
  *result = overload->result;
  return {};
}

Status Elementwise(Queue& queue, std::string_view op,
                   std::span<const Tensor> inputs, const Tensor& out) {
  const Overload* overload = nullptr;
  INSITU_DEVICE_TRY(kCatalogue.Find(op, inputs.back().dtype, &overload));
  if (inputs.size() != overload->arity) {
    return Error(Code::kInvalidArgument, "expected %zu inputs, not %zu",
                 overload->arity, inputs.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    INSITU_DEVICE_TRY(CheckType(inputs[i], overload->inputs[i], "an input"));
  }
  INSITU_DEVICE_TRY(CheckType(out, overload->result, "the output"));
  return Run(queue, overload->kernel, inputs, out);
}

Status Cast(Queue& queue, const Tensor& input, const Tensor& out) {
  return WithType(input.dtype, [&]<typename From>(From) {
    return WithType(out.dtype, [&]<typename To>(To) {
      return Run(queue, ElementwiseKernel<CastTo<To>, From>, {&input, 1}, out);
    });
  });
}

}  // namespace insitu::device::cuda
