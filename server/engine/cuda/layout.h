#ifndef INSITU_SERVER_ENGINE_CUDA_LAYOUT_H_
#define INSITU_SERVER_ENGINE_CUDA_LAYOUT_H_

#include <cstdint>
#include <span>

#include "server/engine/cuda/host_device.h"
#include "server/engine/cuda/tensor.h"
#include "server/engine/device.h"

namespace insitu::device::cuda {

inline constexpr int kMaxOperands = 4;

// Where one element lies in each operand, counted in elements.
struct Offsets {
  int64_t of[kMaxOperands] = {};
};

// Numbers the elements of several tensors of one shape, for a kernel to visit.
struct Layout {
  // `index` must lie in [0, size).
  INSITU_HOST_DEVICE Offsets Locate(uint64_t index) const {
    Offsets offsets;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int axis = rank - 1; axis > 0; --axis) {
      const uint64_t outer = index / shape[axis];
      Advance(offsets, axis, index - outer * shape[axis]);
      index = outer;
    }
    Advance(offsets, 0, index);
    return offsets;
  }

  INSITU_HOST_DEVICE void Advance(Offsets& offsets, int axis,
                                  int64_t steps) const {
    for (int operand = 0; operand < kMaxOperands; ++operand) {
      offsets.of[operand] += steps * strides[axis][operand];
    }
  }

  int64_t size = 0;
  int rank = 0;  // At least 1.
  int64_t shape[kMaxRank] = {};
  int64_t strides[kMaxRank][kMaxOperands] = {};
};

// Orders the axes so that consecutive indices are neighbours in the first
// operand's memory, and joins those that every operand steps through evenly:
// each axis that remains after the first costs a division per element.
Layout MakeLayout(std::span<const Tensor> operands);

}  // namespace insitu::device::cuda

#endif  // INSITU_SERVER_ENGINE_CUDA_LAYOUT_H_
