// Each output element reduces one line of the input. When there are too few
// lines to fill the device, they are cut into chunks and a second pass merges
// the chunks' states. The order of merging depends only on shape and strides.

#include <algorithm>
#include <array>
#include <cmath>

#include "server/engine/cuda/accumulators.h"
#include "server/engine/cuda/kernels.h"
#include "server/engine/cuda/launch.cuh"
#include "server/engine/cuda/layout.h"
#include "server/engine/cuda/tile.cuh"

namespace insitu::device::cuda {
namespace {

constexpr int kBatch = 8;
constexpr int64_t kTargetBlocks = 2048;
constexpr int64_t kMinBatchesPerChunk = 2;
constexpr int kMomentsFields = 3;

// The operands of the layout that numbers the lines.
constexpr int kInput = 0;
constexpr int kOutput = 1;

// The first pass reads elements.
template <typename Accumulator, typename T>
struct ElementSource {
  __device__ T Read(int64_t, const Offsets& line_start, int64_t index) const {
    return Load<T>(data, line_start.of[kInput] + index * stride);
  }
  __device__ typename Accumulator::State ToState(double x) const {
    return skip_nan && std::isnan(x) ? Accumulator::Empty()
                                     : Accumulator::Of(x);
  }

  const void* data;
  int64_t length;
  int64_t stride;
  bool skip_nan;
};

// The second pass reads the states of each line's chunks.
template <typename State>
struct ChunkSource {
  __device__ State Read(int64_t line, const Offsets&, int64_t index) const {
    return states[line * length + index];
  }
  __device__ State ToState(State state) const { return state; }

  const State* states;
  int64_t length;
};

struct Output {
  __device__ void Write(int64_t offset, double value) const {
    if (dtype == DType::kBool) {
      Store<bool>(data, offset, value != 0);
    } else if (dtype == DType::kFloat32) {
      Store(data, offset, static_cast<float>(value));
    } else {
      Store(data, offset, value);
    }
  }
  __device__ void Write(int64_t offset, const Moments& moments) const {
    Store(data, offset, moments.count);
    Store(data, offset + field_stride, moments.mean);
    Store(data, offset + 2 * field_stride, moments.m2);
  }

  void* data;
  DType dtype;
  int64_t field_stride;
};

// Merges the elements at index, index + step ... up to `end`.
template <typename Accumulator, typename Source>
__device__ typename Accumulator::State ReduceLane(const Source& source,
                                                  int64_t line,
                                                  const Offsets& line_start,
                                                  int64_t index, int64_t end,
                                                  int step) {
  typename Accumulator::State state = Accumulator::Empty();
  for (; index + (kBatch - 1) * step < end; index += kBatch * step) {
    decltype(source.Read(line, line_start, index)) batch[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      batch[i] = source.Read(line, line_start, index + i * step);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      state = Accumulator::Merge(state, source.ToState(batch[i]));
    }
  }
  for (; index < end; index += step) {
    state = Accumulator::Merge(
        state, source.ToState(source.Read(line, line_start, index)));
  }
  return state;
}

// Reduces chunk blockIdx.y of a tile of lines. The result goes to
// `chunk_states`, or to `output` if that is null.
template <typename Accumulator, typename Source>
__global__ void __launch_bounds__(kBlockThreads)
    ReduceKernel(const __grid_constant__ Layout lines, const Tile tile,
                 const Source source, const int64_t chunk_length,
                 typename Accumulator::State* chunk_states,
                 const Output output) {
  AwaitEarlierKernels();
  __shared__ typename Accumulator::State states[kBlockThreads];
  const int64_t line = tile.line();
  const int lane = tile.lane();
  const bool active = line < lines.size;
  const Offsets line_start = lines.Locate(active ? line : 0);
  const int64_t begin = blockIdx.y * chunk_length;
  const int64_t end = active ? min(begin + chunk_length, source.length) : 0;
  auto& state = states[threadIdx.x];
  state = ReduceLane<Accumulator>(source, line, line_start, begin + lane, end,
                                  tile.lanes);
  for (int half = tile.lanes / 2; half > 0; half /= 2) {
    __syncthreads();
    if (lane < half) {
      state = Accumulator::Merge(state,
                                 states[threadIdx.x + half * tile.lane_step]);
    }
  }
  if (!active || lane != 0) return;
  if (chunk_states != nullptr) {
    chunk_states[line * gridDim.y + blockIdx.y] = state;
  } else {
    output.Write(line_start.of[kOutput], state);
  }
}

struct Job {
  Layout lines;
  Tensor input;
  int axis;
  bool skip_nan;
  Output output;
};

template <typename Accumulator, typename T>
Status RunPasses(Queue& queue, const Job& job) {
  using State = typename Accumulator::State;
  using Source = ElementSource<Accumulator, T>;
  const Layout& lines = job.lines;
  if (lines.size == 0) return {};
  const Source elements = {job.input.data, job.input.shape[job.axis],
                           job.input.strides[job.axis], job.skip_nan};
  const Tile tile = Tile::For(lines.size, lines.strides[lines.rank - 1][kInput],
                              elements.length, elements.stride);
  const int64_t tiles = CeilDiv(lines.size, tile.lines);
  const int64_t batch_length = tile.lanes * kBatch;
  const int64_t chunk_length =
      batch_length * std::max(kMinBatchesPerChunk,
                              CeilDiv(CeilDiv(elements.length, batch_length),
                                      CeilDiv(kTargetBlocks, tiles)));
  const int64_t chunks = CeilDiv(elements.length, chunk_length);
  if (chunks <= 1) {
    return Launch(queue, ReduceKernel<Accumulator, Source>, tiles, lines, tile,
                  elements, chunk_length, nullptr, job.output);
  }

  Scratch scratch(queue.buffers());
  INSITU_DEVICE_TRY(scratch.Allocate(lines.size * chunks * sizeof(State)));
  State* states = reinterpret_cast<State*>(scratch.data());
  INSITU_DEVICE_TRY(Launch(queue, ReduceKernel<Accumulator, Source>,
                           dim3(tiles, chunks), lines, tile, elements,
                           chunk_length, states, job.output));
  const Tile chunk_tile = Tile::For(lines.size, chunks, chunks, 1);
  return Launch(queue, ReduceKernel<Accumulator, ChunkSource<State>>,
                CeilDiv(lines.size, chunk_tile.lines), lines, chunk_tile,
                {states, chunks}, chunks, nullptr, job.output);
}

template <typename Accumulator>
Status ReduceWith(Queue& queue, const Tensor& input, int axis, bool skip_nan,
                  DType out_type, const Tensor& out) {
  constexpr bool kHasFields = std::is_same_v<Accumulator, MomentsAccumulator>;
  const Tensor line_starts = WithoutAxis(input, axis);
  const Tensor expected =
      kHasFields ? WithAxis(line_starts, 0, kMomentsFields) : line_starts;
  INSITU_DEVICE_TRY(CheckType(out, out_type, "the output"));
  INSITU_DEVICE_TRY(CheckShape(out, expected.extents(), "the output"));
  const std::array operands = {line_starts,
                               kHasFields ? WithoutAxis(out, 0) : out};
  const Job job = {MakeLayout(operands), input, axis, skip_nan,
                   Output{out.data, out.dtype, out.strides[0]}};
  return WithType(input.dtype, [&]<typename T>(T) {
    return RunPasses<Accumulator, T>(queue, job);
  });
}

template <typename Accumulator>
Status ReduceToExtreme(Queue& queue, const Tensor& input, int axis,
                       const Tensor& out) {
  if (input.shape[axis] == 0) {
    return Error(Code::kInvalidArgument,
                 "axis %d is empty, so it has no minimum or maximum", axis);
  }
  return ReduceWith<Accumulator>(queue, input, axis, /*skip_nan=*/false,
                                 input.dtype, out);
}

}  // namespace

Status Reduce(Queue& queue, Reduction reduction, const Tensor& input, int axis,
              const Tensor& out) {
  if (axis < 0 || axis >= input.rank) {
    return Error(Code::kInvalidArgument, "axis %d is not in [0, %d)", axis,
                 input.rank);
  }
  switch (reduction) {
    case Reduction::kSum:
    case Reduction::kNanSum:
      return ReduceWith<SumAccumulator>(
          queue, input, axis, reduction == Reduction::kNanSum,
          out.dtype == DType::kFloat32 ? DType::kFloat32 : DType::kFloat64,
          out);
    case Reduction::kMin:
      return ReduceToExtreme<MinAccumulator>(queue, input, axis, out);
    case Reduction::kMax:
      return ReduceToExtreme<MaxAccumulator>(queue, input, axis, out);
    case Reduction::kAny:
      return ReduceWith<AnyAccumulator>(queue, input, axis, /*skip_nan=*/false,
                                        DType::kBool, out);
    case Reduction::kMoments:
    case Reduction::kNanMoments:
      return ReduceWith<MomentsAccumulator>(queue, input, axis,
                                            reduction == Reduction::kNanMoments,
                                            DType::kFloat64, out);
  }
  return Error(Code::kInvalidArgument, "there is no reduction %d",
               static_cast<int>(reduction));
}

}  // namespace insitu::device::cuda
