// The release gate's counters. A first launch reads the leading rows, which
// settle nearly every column. A second spreads the other rows over the device;
// its blocks leave at once unless a column of theirs is still short.

#include <algorithm>
#include <cinttypes>
#include <cmath>

#include "server/engine/cuda/kernels.h"
#include "server/engine/cuda/launch.cuh"
#include "server/engine/cuda/tile.cuh"

namespace insitu::device::cuda {
namespace {

constexpr int kRowsPerLane = 16;  // Between two looks at the counters.
constexpr int64_t kLeadingRounds = 2;
constexpr int64_t kTargetBlocks = 512;

// The types that CUDA's 64-bit atomics take.
using Count = long long;                   // NOLINT(runtime/int)
using UnsignedCount = unsigned long long;  // NOLINT(runtime/int)

struct Matrix {
  const void* data;
  int64_t row_stride;
  int64_t column_stride;
};

struct Job {
  Matrix input;
  Matrix factor;  // Absent if its data is null.
  int64_t columns;
  Count* counts;
  int64_t count_stride;
  SupportOptions options;
};

template <typename T>
__device__ T At(const Matrix& matrix, int64_t row, int64_t column) {
  return Load<T>(matrix.data,
                 row * matrix.row_stride + column * matrix.column_stride);
}

template <typename T>
__device__ int CountInLane(const Job& job, int64_t column, int64_t first_row,
                           int64_t end_row, int step) {
  T values[kRowsPerLane];
#pragma unroll
  for (int i = 0; i < kRowsPerLane; ++i) {
    const int64_t row = first_row + i * step;
    values[i] = row < end_row ? At<T>(job.input, row, column) : T{0};
  }
  int found = 0;
#pragma unroll
  for (int i = 0; i < kRowsPerLane; ++i) {
    const int64_t row = first_row + i * step;
    // The product is rounded to T, as it is in the sum that the gate guards.
    auto value = +values[i];
    if (job.factor.data != nullptr && row < end_row) {
      value *= At<T>(job.factor, row, column);
    }
    const bool is_nan = value != value;
    found += is_nan ? !job.options.nan_is_zero : value != 0;
  }
  return found;
}

// Adds rows [begin_row, end_row) to the counters. The launch that starts at row
// 0 initialises them, so it must have one block for each tile.
template <typename T>
__global__ void __launch_bounds__(kBlockThreads)
    CountKernel(const Job job, const Tile tile, const int64_t begin_row,
                const int64_t end_row) {
  AwaitEarlierKernels();
  __shared__ bool is_short[kBlockThreads];
  __shared__ int found[kBlockThreads];
  const int64_t column = tile.line();
  const int slot = tile.line_in_block();
  const int lane = tile.lane();
  const bool keeps_count = lane == 0 && column < job.columns;
  Count* count = job.counts + (keeps_count ? column * job.count_stride : 0);
  const int64_t threshold = job.options.threshold;
  if (keeps_count && begin_row == 0) {
    *count = job.options.accumulate ? min(int64_t{*count}, threshold) : 0;
  }

  const int64_t round_rows = tile.lanes * kRowsPerLane;
  for (int64_t row = begin_row + blockIdx.y * round_rows; row < end_row;
       row += gridDim.y * round_rows) {
    // Read past the multiprocessor's cache, to see what other blocks found.
    const bool wanted = keeps_count && __ldcv(count) < threshold;
    if (lane == 0) {
      is_short[slot] = wanted;
      found[slot] = 0;
    }
    if (!__syncthreads_or(wanted)) return;
    if (is_short[slot]) {
      atomicAdd(&found[slot],
                CountInLane<T>(job, column, row + lane, end_row, tile.lanes));
    }
    __syncthreads();
    if (wanted && found[slot] > 0) {
      // Every addition is followed by a clamp, so any interleaving ends at the
      // smaller of the total and the threshold.
      atomicAdd(reinterpret_cast<UnsignedCount*>(count), found[slot]);
      atomicMin(count, threshold);
    }
  }
}

Matrix AsMatrix(const Tensor& tensor) {
  return {tensor.data, tensor.strides[0], tensor.strides[1]};
}

template <typename T>
Status RunLaunches(Queue& queue, const Job& job, int64_t rows) {
  if (job.columns == 0) return {};
  const Tile tile = Tile::For(job.columns, job.input.column_stride, rows,
                              job.input.row_stride);
  const int64_t tiles = CeilDiv(job.columns, tile.lines);
  const int64_t round_rows = tile.lanes * kRowsPerLane;
  const int64_t leading_rows = std::min(rows, kLeadingRounds * round_rows);
  INSITU_DEVICE_TRY(
      Launch(queue, CountKernel<T>, tiles, job, tile, 0, leading_rows));
  if (leading_rows == rows) return {};
  const int64_t blocks_per_tile = std::min(
      CeilDiv(kTargetBlocks, tiles), CeilDiv(rows - leading_rows, round_rows));
  return Launch(queue, CountKernel<T>, dim3(tiles, blocks_per_tile), job, tile,
                leading_rows, rows);
}

}  // namespace

Status CountSupport(Queue& queue, const Tensor& input, const Tensor* factor,
                    const SupportOptions& options, const Tensor& counts) {
  if (input.rank != 1 && input.rank != 2) {
    return Error(Code::kInvalidArgument,
                 "the input must be a vector or a matrix, not of rank %d",
                 input.rank);
  }
  if (options.threshold < 0) {
    return Error(Code::kInvalidArgument,
                 "the threshold %" PRId64 " is negative", options.threshold);
  }
  if (factor != nullptr) {
    INSITU_DEVICE_TRY(CheckType(*factor, input.dtype, "the second factor"));
    INSITU_DEVICE_TRY(
        CheckShape(*factor, input.extents(), "the second factor"));
  }
  const int64_t columns = input.rank == 2 ? input.shape[1] : 1;
  INSITU_DEVICE_TRY(CheckType(counts, DType::kInt64, "the counts"));
  INSITU_DEVICE_TRY(CheckShape(counts, {&columns, 1}, "the counts"));
  const Job job = {.input = AsMatrix(input),
                   .factor = factor != nullptr ? AsMatrix(*factor) : Matrix{},
                   .columns = columns,
                   .counts = reinterpret_cast<Count*>(counts.data),
                   .count_stride = counts.strides[0],
                   .options = options};
  return WithType(input.dtype, [&]<typename T>(T) {
    return RunLaunches<T>(queue, job, input.shape[0]);
  });
}

}  // namespace insitu::device::cuda
