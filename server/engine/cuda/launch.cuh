// What all kernels share: element access, block geometry and launching.

#ifndef INSITU_SERVER_ENGINE_CUDA_LAUNCH_CUH_
#define INSITU_SERVER_ENGINE_CUDA_LAUNCH_CUH_

#include <cuda_runtime.h>

#include <cstdint>
#include <type_traits>

#include "server/engine/cuda/cuda_status.h"
#include "server/engine/cuda/queue.h"
#include "server/engine/cuda/status.h"
#include "server/engine/cuda/tensor.h"
#include "server/engine/device.h"

namespace insitu::device::cuda {

inline constexpr int kBlockThreads = 256;

constexpr int64_t CeilDiv(int64_t dividend, int64_t divisor) {
  return (dividend + divisor - 1) / divisor;
}

// Bools are read as bytes, because a caller's may hold any value.
template <typename T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <typename T>
__device__ T Load(const void* data, int64_t offset) {
  return static_cast<T>(static_cast<const Stored<T>*>(data)[offset]);
}

template <typename T>
__device__ void Store(void* data, int64_t offset, T value) {
  static_cast<Stored<T>*>(data)[offset] = value;
}

// Calls `body` with a value of the C++ type for `dtype`.
template <typename Body>
Status WithType(DType dtype, Body body) {
  switch (dtype) {
    case DType::kBool:
      return body(bool{});
    case DType::kFloat32:
      return body(float{});
    case DType::kFloat64:
      return body(double{});
    default:
      return Error(Code::kUnsupported, "there is no kernel for %s",
                   NameOf(dtype));
  }
}

// Every kernel must start with this. From capability 9.0 on, a kernel is
// launched while the one before it still runs, which hides the gap between
// them; here it waits for that one's results.
__device__ inline void AwaitEarlierKernels() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

// Queues `kernel` on a non-empty grid of blocks of kBlockThreads threads.
template <typename... Parameters>
Status Launch(Queue& queue, void (*kernel)(Parameters...), dim3 grid,
              std::type_identity_t<Parameters>... arguments) {
  cudaLaunchAttribute early = {};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config = {};
  config.gridDim = grid;
  config.blockDim = kBlockThreads;
  config.stream = queue.stream();
  config.attrs = &early;
  config.numAttrs = queue.launches_early() ? 1 : 0;
  return ToStatus(cudaLaunchKernelEx(&config, kernel, arguments...));
}

}  // namespace insitu::device::cuda

#endif  // INSITU_SERVER_ENGINE_CUDA_LAUNCH_CUH_
