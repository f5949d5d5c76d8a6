#include "server/engine/cuda/tensor.h"

#include <algorithm>
#include <cinttypes>
#include <cstdlib>
#include <string>

#include "server/engine/cuda/status.h"

namespace insitu::device::cuda {
namespace {

// Broadcasting lets a tiny buffer stand for any number of elements. The limit
// keeps every kernel's grid and index arithmetic in range.
constexpr int64_t kMaxElements = int64_t{1} << 40;

std::string ToString(std::span<const int64_t> shape) {
  std::string text = "(";
  for (const int64_t extent : shape) {
    if (text.size() > 1) text += ", ";
    text += std::to_string(extent);
  }
  return text + ")";
}

// The lowest and the highest offset of an element from the one at index 0.
struct Reach {
  int64_t lowest = 0;
  int64_t highest = 0;
};

// Returns false on overflow. The tensor must not be empty.
bool FindReach(const Tensor& tensor, Reach* reach) {
  for (int axis = 0; axis < tensor.rank; ++axis) {
    int64_t distance = 0;
    int64_t& end = tensor.strides[axis] < 0 ? reach->lowest : reach->highest;
    if (__builtin_mul_overflow(tensor.shape[axis] - 1, tensor.strides[axis],
                               &distance) ||
        __builtin_add_overflow(end, distance, &end)) {
      return false;
    }
  }
  return true;
}

std::span<const std::byte> BytesSpanned(const Tensor& tensor) {
  Reach reach;
  FindReach(tensor, &reach);
  const int64_t element = SizeOf(tensor.dtype);
  return {tensor.data + reach.lowest * element,
          tensor.data + (reach.highest + 1) * element};
}

Status CheckExtents(std::span<const int64_t> shape) {
  int64_t elements = 1;
  for (const int64_t extent : shape) {
    if (extent < 0 || extent > kMaxElements / elements) {
      return Error(Code::kInvalidArgument,
                   "shape %s is negative or has over 2^40 elements",
                   ToString(shape).c_str());
    }
    elements *= std::max<int64_t>(extent, 1);
  }
  return {};
}

}  // namespace

int64_t Tensor::size() const {
  int64_t elements = 1;
  for (const int64_t extent : extents()) elements *= extent;
  return elements;
}

int64_t SizeOf(DType dtype) {
  switch (dtype) {
    case DType::kBool:
      return 1;
    case DType::kFloat32:
      return 4;
    case DType::kFloat64:
    case DType::kInt64:
      return 8;
  }
  return 0;
}

const char* NameOf(DType dtype) {
  switch (dtype) {
    case DType::kBool:
      return "bool";
    case DType::kFloat32:
      return "float32";
    case DType::kFloat64:
      return "float64";
    case DType::kInt64:
      return "int64";
  }
  return "an unknown type";
}

Status Resolve(const View& view, std::span<std::byte> memory, Tensor* tensor) {
  const int64_t element = SizeOf(view.dtype);
  if (element == 0) {
    return Error(Code::kInvalidArgument, "there is no type %d",
                 static_cast<int>(view.dtype));
  }
  if (view.rank < 0 || view.rank > kMaxRank) {
    return Error(Code::kInvalidArgument, "rank %d is not in [0, %d]", view.rank,
                 kMaxRank);
  }
  *tensor = {.data = memory.data(), .dtype = view.dtype, .rank = view.rank};
  std::copy_n(view.shape, view.rank, tensor->shape);
  INSITU_DEVICE_TRY(CheckExtents(tensor->extents()));
  if (tensor->size() == 0) return {};

  for (int axis = 0; axis < view.rank; ++axis) {
    if (view.shape[axis] > 1) tensor->strides[axis] = view.strides[axis];
  }
  const int64_t capacity = std::ssize(memory) / element;
  Reach reach;
  if (!FindReach(*tensor, &reach) || view.offset < 0 ||
      reach.lowest < -view.offset || reach.highest >= capacity - view.offset) {
    return Error(Code::kInvalidArgument,
                 "a view of shape %s at offset %" PRId64
                 " leaves its buffer of %" PRId64 " elements",
                 ToString(tensor->extents()).c_str(), view.offset, capacity);
  }
  tensor->data += view.offset * element;
  return {};
}

Tensor Packed(std::byte* data, DType dtype, std::span<const int64_t> shape) {
  Tensor tensor{
      .data = data, .dtype = dtype, .rank = static_cast<int>(shape.size())};
  std::ranges::copy(shape, tensor.shape);
  int64_t stride = tensor.size() == 0 ? 0 : 1;
  for (int axis = tensor.rank - 1; axis >= 0; --axis) {
    if (shape[axis] > 1) tensor.strides[axis] = stride;
    stride *= shape[axis];
  }
  return tensor;
}

Tensor WithoutAxis(const Tensor& tensor, int axis) {
  Tensor result{.data = tensor.data, .dtype = tensor.dtype};
  for (int from = 0; from < tensor.rank; ++from) {
    if (from == axis) continue;
    result.shape[result.rank] = tensor.shape[from];
    result.strides[result.rank++] = tensor.strides[from];
  }
  return result;
}

Tensor WithAxis(const Tensor& tensor, int axis, int64_t extent) {
  Tensor result = tensor;
  for (int to = result.rank++; to > axis; --to) {
    result.shape[to] = tensor.shape[to - 1];
    result.strides[to] = tensor.strides[to - 1];
  }
  result.shape[axis] = extent;
  result.strides[axis] = 0;
  return result;
}

Status Broadcast(const Tensor& tensor, std::span<const int64_t> shape,
                 Tensor* result) {
  Tensor stretched = tensor;
  while (stretched.rank < std::ssize(shape)) {
    stretched = WithAxis(stretched, 0, 1);
  }
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (stretched.shape[axis] == 1) stretched.shape[axis] = shape[axis];
  }
  if (!std::ranges::equal(stretched.extents(), shape)) {
    return Error(Code::kInvalidArgument, "shape %s does not broadcast to %s",
                 ToString(tensor.extents()).c_str(), ToString(shape).c_str());
  }
  *result = stretched;
  return {};
}

Status CheckType(const Tensor& tensor, DType expected, const char* role) {
  if (tensor.dtype == expected) return {};
  return Error(Code::kInvalidArgument, "%s must be %s, not %s", role,
               NameOf(expected), NameOf(tensor.dtype));
}

Status CheckShape(const Tensor& tensor, std::span<const int64_t> expected,
                  const char* role) {
  if (std::ranges::equal(tensor.extents(), expected)) return {};
  return Error(Code::kInvalidArgument, "%s must have shape %s, not %s", role,
               ToString(expected).c_str(), ToString(tensor.extents()).c_str());
}

Status CheckDistinctElements(const Tensor& out) {
  if (out.size() == 0) return {};
  for (int axis = 0; axis < out.rank; ++axis) {
    const int64_t step = std::abs(out.strides[axis]);
    int64_t inner_reach = 0;
    for (int other = 0; other < out.rank; ++other) {
      const int64_t other_step = std::abs(out.strides[other]);
      if (other != axis && other_step <= step) {
        inner_reach += (out.shape[other] - 1) * other_step;
      }
    }
    if (out.shape[axis] > 1 && step <= inner_reach) {
      return Error(Code::kInvalidArgument,
                   "the output overlaps itself along axis %d", axis);
    }
  }
  return {};
}

Status CheckDisjoint(const Tensor& input, const Tensor& out) {
  if (input.size() == 0 || out.size() == 0) return {};
  const std::span<const std::byte> read = BytesSpanned(input);
  const std::span<const std::byte> written = BytesSpanned(out);
  if (read.end() <= written.begin() || written.end() <= read.begin()) return {};
  return Error(Code::kInvalidArgument, "the output overlaps an input");
}

}  // namespace insitu::device::cuda
