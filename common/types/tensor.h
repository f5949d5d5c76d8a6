#ifndef COMMON_TYPES_TENSOR_H_
#define COMMON_TYPES_TENSOR_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/types/dtype.h"
#include "common/types/shape.h"

namespace insitu {

// A strided view of shared elements. Copies and views are cheap. Only the code
// that allocated a tensor writes to it, and only before sharing it.
class Tensor {
 public:
  // An empty float64 vector.
  Tensor() = default;

  // What is left of the 7/8 of the process's memory that all tensors share.
  static int64_t SpareBytes();

  // Row-major. Strings start empty, other elements uninitialised. Fails with
  // OutOfMemoryError() beyond SpareBytes().
  static absl::StatusOr<Tensor> Allocate(DType dtype, Shape shape);
  static absl::StatusOr<Tensor> Zeros(DType dtype, Shape shape);

  // Row-major, in memory that must outlive the tensor and its views. For a type
  // other than string, and a shape within the limits.
  static Tensor Borrow(DType dtype, Shape shape, void* elements);

  // Likewise, in memory that the tensor and its views keep alive.
  static Tensor Adopt(DType dtype, Shape shape, std::shared_ptr<void> elements);

  // For small, trusted sizes: `elements` must fill `shape` exactly.
  template <typename T>
  static Tensor Of(Shape shape, absl::Span<const T> elements) {
    Tensor tensor = Allocate(DTypeOf<T>(), std::move(shape)).value();
    std::ranges::copy(elements, tensor.mutable_data<T>());
    return tensor;
  }
  template <typename T>
  static Tensor Vector(absl::Span<const T> elements) {
    return Of<T>({std::ssize(elements)}, elements);
  }
  template <typename T>
  static Tensor Scalar(const T& element) {
    return Of<T>({}, {element});
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  // In elements; may be zero or negative.
  const Shape& strides() const { return strides_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t dim(int axis) const { return shape_[axis]; }
  int64_t size() const { return ElementCount(shape_); }
  // The memory that a contiguous copy takes, strings' characters included.
  int64_t ByteSize() const;
  bool IsContiguous() const;

  // Shared by all views of the same elements; null for borrowed ones.
  const std::shared_ptr<void>& storage() const { return storage_; }

  // The element at index zero. T must match dtype(), or be std::byte.
  template <typename T>
  const T* data() const {
    return static_cast<const T*>(data_);
  }
  template <typename T>
  T* mutable_data() {
    return static_cast<T*>(data_);
  }
  // Requires IsContiguous().
  template <typename T>
  absl::Span<const T> elements() const {
    return absl::MakeConstSpan(data<T>(), size());
  }

  // Views. Their arguments must be valid for this tensor's shape.
  Tensor Sliced(int axis, int64_t start, int64_t count, int64_t step = 1) const;
  Tensor Permuted(Dims order) const;
  Tensor BroadcastTo(Dims shape) const;

  // These copy only if a view will not do.
  absl::StatusOr<Tensor> Contiguous() const;
  absl::StatusOr<Tensor> Reshaped(Shape shape) const;

  // Overwrites the viewed elements. `source` has the same type and shape.
  void CopyFrom(const Tensor& source);

  // Same type, shape and bits. Both must be contiguous.
  bool SameBits(const Tensor& other) const;

 private:
  DType dtype_ = DType::kFloat64;
  Shape shape_ = {0};
  Shape strides_ = {1};
  std::shared_ptr<void> storage_;
  void* data_ = nullptr;
};

absl::Status OutOfMemoryError();

// Joins at least one tensor of one type, whose other lengths agree.
absl::StatusOr<Tensor> Concatenate(absl::Span<const Tensor> parts, int axis);

// Walks tensors of one shape together, in row-major order, in runs that are as
// long as their strides allow. `offsets` and `steps` have one entry for each
// tensor, in elements.
using RunVisitor =
    absl::FunctionRef<void(Dims offsets, Dims steps, int64_t length)>;
void ForEachRun(std::initializer_list<const Tensor*> tensors, RunVisitor visit);

}  // namespace insitu

#endif  // COMMON_TYPES_TENSOR_H_
