#ifndef INSITU_SERVER_ENGINE_CUDA_TENSOR_H_
#define INSITU_SERVER_ENGINE_CUDA_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "server/engine/device.h"

namespace insitu::device::cuda {

// A view that has been checked, so that every element lies in device memory.
// A stride that can never be taken (the extent is 1, or the tensor is empty)
// is 0.
struct Tensor {
  int64_t size() const;
  std::span<const int64_t> extents() const { return {shape, shape + rank}; }
  bool operator==(const Tensor&) const = default;

  std::byte* data = nullptr;  // The element at index 0.
  DType dtype = DType::kFloat64;
  int rank = 0;
  int64_t shape[kMaxRank] = {};
  int64_t strides[kMaxRank] = {};
};

// Both accept any value: an unknown type has size 0.
int64_t SizeOf(DType dtype);
const char* NameOf(DType dtype);

// Checks `view` against the buffer that it names, which is `memory`.
Status Resolve(const View& view, std::span<std::byte> memory, Tensor* tensor);

// A row-major tensor without gaps.
Tensor Packed(std::byte* data, DType dtype, std::span<const int64_t> shape);

// The slice at index 0 of `axis`.
Tensor WithoutAxis(const Tensor& tensor, int axis);

// Repeats `tensor` along a new axis. The rank must be under kMaxRank.
Tensor WithAxis(const Tensor& tensor, int axis, int64_t extent);

// Stretches `tensor` to `shape` by NumPy's rules.
Status Broadcast(const Tensor& tensor, std::span<const int64_t> shape,
                 Tensor* result);

// The checks below give kInvalidArgument. `role` names the tensor in messages.
Status CheckType(const Tensor& tensor, DType expected, const char* role);
Status CheckShape(const Tensor& tensor, std::span<const int64_t> expected,
                  const char* role);

// Passes if the axes nest, which proves that no two indices share an element.
Status CheckDistinctElements(const Tensor& out);

// Passes if the bytes from the first to the last element of each do not meet.
Status CheckDisjoint(const Tensor& input, const Tensor& out);

}  // namespace insitu::device::cuda

#endif  // INSITU_SERVER_ENGINE_CUDA_TENSOR_H_
