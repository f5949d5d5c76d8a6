#ifndef INSITU_SERVER_ENGINE_CUDA_TILE_CUH_
#define INSITU_SERVER_ENGINE_CUDA_TILE_CUH_

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>

#include "server/engine/cuda/launch.cuh"

namespace insitu::device::cuda {

// Shares a block's threads among lines, such as a matrix's columns, that are
// each read from end to end. A block takes `lines` of them with `lanes` threads
// apiece. Neighbouring threads read neighbouring memory, whichever of the two
// directions that is.
struct Tile {
  // There are `count` lines, `line_stride` apart, of `length` elements that are
  // `element_stride` apart.
  static Tile For(int64_t count, int64_t line_stride, int64_t length,
                  int64_t element_stride) {
    constexpr int kMinElementsPerLane = 4;
    constexpr int kMaxAdjacentLines = 32;
    const auto threads_for = [](int64_t wanted, int64_t most) {
      return static_cast<int>(
          std::bit_ceil<uint64_t>(std::clamp<int64_t>(wanted, 1, most)));
    };
    int lanes = threads_for(length / kMinElementsPerLane, kBlockThreads);
    const bool lanes_are_adjacent =
        count == 1 || std::abs(element_stride) < std::abs(line_stride);
    if (!lanes_are_adjacent) {
      lanes = std::min(lanes,
                       kBlockThreads / threads_for(count, kMaxAdjacentLines));
    }
    const int lines = kBlockThreads / lanes;
    return {.lines = lines,
            .lanes = lanes,
            .line_step = lanes_are_adjacent ? lanes : 1,
            .lane_step = lanes_are_adjacent ? 1 : lines};
  }

  __device__ int lane() const { return threadIdx.x / lane_step % lanes; }
  __device__ int line_in_block() const {
    return threadIdx.x / line_step % lines;
  }
  __device__ int64_t line() const {
    return int64_t{blockIdx.x} * lines + line_in_block();
  }

  // Powers of two, whose product is kBlockThreads.
  int lines;
  int lanes;
  // How far apart, in threadIdx.x, consecutive lines and lanes are.
  int line_step;
  int lane_step;
};

}  // namespace insitu::device::cuda

#endif  // INSITU_SERVER_ENGINE_CUDA_TILE_CUH_
