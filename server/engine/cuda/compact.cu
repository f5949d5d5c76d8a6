// Row compaction. Each warp counts the true entries in a segment of the mask,
// the host turns the counts into starting positions, the warps list the kept
// rows from there, and a last kernel copies those rows.

#include <array>
#include <cinttypes>
#include <utility>
#include <vector>

#include "server/engine/cuda/kernels.h"
#include "server/engine/cuda/launch.cuh"
#include "server/engine/cuda/layout.h"

namespace insitu::device::cuda {
namespace {

constexpr int kWarpThreads = 32;
constexpr int kWarpsPerBlock = kBlockThreads / kWarpThreads;
constexpr unsigned kWholeWarp = 0xffffffff;
constexpr int64_t kMaxSegments = 4096;

struct Mask {
  const void* data;
  int64_t rows;
  int64_t stride;
  int64_t segment_rows;
  int64_t segments;
};

// If `kept_rows` is null, writes each segment's count to `per_segment`.
// Otherwise lists each segment's rows, from the position in `per_segment`.
__global__ void __launch_bounds__(kBlockThreads)
    ScanMaskKernel(const Mask mask, int64_t* per_segment, int64_t* kept_rows) {
  AwaitEarlierKernels();
  const int64_t segment =
      blockIdx.x * kWarpsPerBlock + threadIdx.x / kWarpThreads;
  if (segment >= mask.segments) return;
  const int lane = threadIdx.x % kWarpThreads;
  const int64_t end = min((segment + 1) * mask.segment_rows, mask.rows);
  int64_t position = kept_rows == nullptr ? 0 : per_segment[segment];
  for (int64_t first = segment * mask.segment_rows; first < end;
       first += kWarpThreads) {
    const int64_t row = first + lane;
    const bool keep = row < end && Load<bool>(mask.data, row * mask.stride);
    const unsigned keepers = __ballot_sync(kWholeWarp, keep);
    if (keep && kept_rows != nullptr) {
      kept_rows[position + __popc(keepers & ((1u << lane) - 1))] = row;
    }
    position += __popc(keepers);
  }
  if (kept_rows == nullptr && lane == 0) per_segment[segment] = position;
}

// The layout's operands are the output, the input's row 0, and `kept_rows`.
template <typename T>
__global__ void __launch_bounds__(kBlockThreads)
    GatherKernel(const __grid_constant__ Layout layout, void* out,
                 const void* input, const int64_t row_stride,
                 const int64_t* kept_rows) {
  AwaitEarlierKernels();
  const int64_t index = int64_t{blockIdx.x} * kBlockThreads + threadIdx.x;
  if (index >= layout.size) return;
  const Offsets offsets = layout.Locate(index);
  const int64_t row = kept_rows[offsets.of[2]];
  Store(out, offsets.of[0], Load<T>(input, offsets.of[1] + row * row_stride));
}

Status ScanMask(Queue& queue, const Mask& mask, std::byte* per_segment,
                std::byte* kept_rows) {
  return Launch(queue, ScanMaskKernel, CeilDiv(mask.segments, kWarpsPerBlock),
                mask, reinterpret_cast<int64_t*>(per_segment),
                reinterpret_cast<int64_t*>(kept_rows));
}

// Fills `starts` with the number of kept rows before each segment.
Status FindSegmentStarts(Queue& queue, const Mask& mask, Scratch& starts,
                         int64_t* total) {
  std::vector<int64_t> counts(mask.segments);
  const int64_t bytes = mask.segments * sizeof(int64_t);
  INSITU_DEVICE_TRY(starts.Allocate(bytes));
  INSITU_DEVICE_TRY(ScanMask(queue, mask, starts.data(), nullptr));
  INSITU_DEVICE_TRY(queue.Download(starts.data(), bytes, counts.data()));
  *total = 0;
  for (int64_t& count : counts) *total += std::exchange(count, *total);
  return queue.Upload(counts.data(), bytes, starts.data());
}

template <typename T>
Status Compact(Queue& queue, const Tensor& input, const Tensor& mask_tensor,
               Tensor out, int64_t* kept) {
  const int64_t rows = input.shape[0];
  if (rows == 0) {
    INSITU_DEVICE_TRY(queue.Synchronize());
    *kept = 0;
    return {};
  }
  const int64_t segment_rows =
      CeilDiv(rows, kMaxSegments * kWarpThreads) * kWarpThreads;
  const Mask mask = {mask_tensor.data, rows, mask_tensor.strides[0],
                     segment_rows, CeilDiv(rows, segment_rows)};
  Scratch starts(queue.buffers());
  int64_t total = 0;
  INSITU_DEVICE_TRY(FindSegmentStarts(queue, mask, starts, &total));
  if (total > out.shape[0]) {
    return Error(Code::kInvalidArgument,
                 "the output has %" PRId64 " rows, but the mask keeps %" PRId64,
                 out.shape[0], total);
  }

  out.shape[0] = total;
  if (out.size() > 0) {
    Scratch kept_rows(queue.buffers());
    INSITU_DEVICE_TRY(kept_rows.Allocate(total * sizeof(int64_t)));
    INSITU_DEVICE_TRY(ScanMask(queue, mask, starts.data(), kept_rows.data()));
    Tensor row_numbers = Packed(kept_rows.data(), DType::kInt64, {&total, 1});
    for (int axis = 1; axis < out.rank; ++axis) {
      row_numbers = WithAxis(row_numbers, axis, out.shape[axis]);
    }
    const std::array operands = {out, WithAxis(WithoutAxis(input, 0), 0, total),
                                 row_numbers};
    INSITU_DEVICE_TRY(
        Launch(queue, GatherKernel<T>, CeilDiv(out.size(), kBlockThreads),
               MakeLayout(operands), out.data, input.data, input.strides[0],
               reinterpret_cast<const int64_t*>(kept_rows.data())));
  }
  *kept = total;
  return {};
}

}  // namespace

Status CompactRows(Queue& queue, const Tensor& input, const Tensor& mask,
                   const Tensor& out, int64_t* kept) {
  if (input.rank == 0) {
    return Error(Code::kInvalidArgument, "a scalar has no rows");
  }
  INSITU_DEVICE_TRY(CheckType(mask, DType::kBool, "the mask"));
  INSITU_DEVICE_TRY(CheckShape(mask, input.extents().first(1), "the mask"));
  Tensor expected = input;
  expected.shape[0] = out.shape[0];
  INSITU_DEVICE_TRY(CheckType(out, input.dtype, "the output"));
  INSITU_DEVICE_TRY(CheckShape(out, expected.extents(), "the output"));
  return WithType(input.dtype, [&]<typename T>(T) {
    return Compact<T>(queue, input, mask, out, kept);
  });
}

}  // namespace insitu::device::cuda
