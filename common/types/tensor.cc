#include "common/types/tensor.h"

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string>
#include <utility>

#include "common/base/errors.h"
#include "common/base/resources.h"

namespace insitu {
namespace {

constexpr int64_t kHugePageBytes = 2 << 20;

Shape RowMajorStrides(Dims shape) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

// The bytes of all live tensors, without strings' characters.
std::atomic<int64_t> allocated_bytes = 0;

// Large tensors get their own mapping: it starts as zeros, it returns to the
// system when freed, and huge pages make scanning it faster.
bool IsMapped(DType dtype, int64_t bytes) {
  return dtype != DType::kString && bytes >= 2 * kHugePageBytes;
}

void* Acquire(DType dtype, int64_t bytes) {
  if (dtype == DType::kString) {
    return new (std::nothrow) std::string[bytes / SizeOf(dtype)];
  }
  if (!IsMapped(dtype, bytes)) return std::malloc(std::max<int64_t>(bytes, 1));
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

void GiveBack(void* memory, DType dtype, int64_t bytes) {
  if (dtype == DType::kString) {
    delete[] static_cast<std::string*>(memory);
  } else if (IsMapped(dtype, bytes)) {
    munmap(memory, bytes);
  } else {
    std::free(memory);
  }
}

// Null if the memory is not to be had.
std::shared_ptr<void> AllocateStorage(DType dtype, int64_t bytes) {
  allocated_bytes += bytes;
  void* memory = Tensor::SpareBytes() >= 0 ? Acquire(dtype, bytes) : nullptr;
  if (memory == nullptr) {
    allocated_bytes -= bytes;
    return nullptr;
  }
  return {memory, [dtype, bytes](void* acquired) {
            GiveBack(acquired, dtype, bytes);
            allocated_bytes -= bytes;
          }};
}

template <typename T>
void CopyElements(Tensor& target, const Tensor& source) {
  ForEachRun({&target, &source}, [&](Dims offsets, Dims steps, int64_t length) {
    T* to = target.mutable_data<T>() + offsets[0];
    const T* from = source.data<T>() + offsets[1];
    const int64_t to_step = steps[0];
    const int64_t from_step = steps[1];
    if (to_step == 1 && from_step == 1) {
      std::copy_n(from, length, to);
      return;
    }
    for (int64_t i = 0; i < length; ++i) to[i * to_step] = from[i * from_step];
  });
}

}  // namespace

absl::Status OutOfMemoryError() {
  // No size here: it could be a count of a site's rows.
  return absl::ResourceExhaustedError(
      "there is not enough memory for the data");
}

int64_t Tensor::SpareBytes() {
  return AvailableMemoryBytes() / 8 * 7 - allocated_bytes;
}

absl::StatusOr<Tensor> Tensor::Allocate(DType dtype, Shape shape) {
  if (std::ranges::any_of(shape, [](int64_t dim) { return dim < 0; })) {
    return PlanError("an array cannot have a negative length");
  }
  RETURN_IF_ERROR(CheckShapeLimits(shape));
  const int64_t bytes = ElementCount(shape) * SizeOf(dtype);
  // Checked first, so that an absurd size cannot fail other threads' requests.
  std::shared_ptr<void> storage =
      bytes <= SpareBytes() ? AllocateStorage(dtype, bytes) : nullptr;
  if (storage == nullptr) return OutOfMemoryError();
  return Adopt(dtype, std::move(shape), std::move(storage));
}

Tensor Tensor::Adopt(DType dtype, Shape shape, std::shared_ptr<void> elements) {
  Tensor tensor = Borrow(dtype, std::move(shape), elements.get());
  tensor.storage_ = std::move(elements);
  return tensor;
}

Tensor Tensor::Borrow(DType dtype, Shape shape, void* elements) {
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.strides_ = RowMajorStrides(shape);
  tensor.shape_ = std::move(shape);
  tensor.data_ = elements;
  return tensor;
}

absl::StatusOr<Tensor> Tensor::Zeros(DType dtype, Shape shape) {
  ASSIGN_OR_RETURN(Tensor tensor, Allocate(dtype, std::move(shape)));
  if (dtype != DType::kString && !IsMapped(dtype, tensor.ByteSize())) {
    std::memset(tensor.data_, 0, tensor.ByteSize());
  }
  return tensor;
}

int64_t Tensor::ByteSize() const {
  int64_t bytes = size() * SizeOf(dtype_);
  if (dtype_ == DType::kString) {
    ForEachRun({this}, [&](Dims offsets, Dims steps, int64_t length) {
      for (int64_t i = 0; i < length; ++i) {
        bytes += std::ssize(data<std::string>()[offsets[0] + i * steps[0]]);
      }
    });
  }
  return bytes;
}

bool Tensor::IsContiguous() const {
  int64_t expected = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (shape_[axis] != 1 && strides_[axis] != expected) return size() == 0;
    expected *= shape_[axis];
  }
  return true;
}

Tensor Tensor::Sliced(int axis, int64_t start, int64_t count,
                      int64_t step) const {
  Tensor view = *this;
  view.shape_[axis] = count;
  if (count > 1) view.strides_[axis] *= step;
  if (view.size() > 0) {
    view.data_ = static_cast<std::byte*>(data_) +
                 start * strides_[axis] * SizeOf(dtype_);
  }
  return view;
}

Tensor Tensor::Permuted(Dims order) const {
  Tensor view = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    view.shape_[axis] = shape_[order[axis]];
    view.strides_[axis] = strides_[order[axis]];
  }
  return view;
}

Tensor Tensor::BroadcastTo(Dims shape) const {
  Tensor view = *this;
  if (shape == Dims(shape_)) return view;
  view.shape_.assign(shape.begin(), shape.end());
  view.strides_.assign(shape.size(), 0);
  const size_t added = shape.size() - shape_.size();
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape_[axis] != 1) view.strides_[added + axis] = strides_[axis];
  }
  return view;
}

absl::StatusOr<Tensor> Tensor::Contiguous() const {
  if (IsContiguous()) return *this;
  ASSIGN_OR_RETURN(Tensor copy, Allocate(dtype_, shape_));
  copy.CopyFrom(*this);
  return copy;
}

absl::StatusOr<Tensor> Tensor::Reshaped(Shape shape) const {
  // Adding or dropping axes of length one never needs a copy.
  Shape strides(shape.size(), 0);
  int from = 0;
  bool is_view = true;
  for (size_t axis = 0; axis < shape.size() && is_view; ++axis) {
    if (shape[axis] == 1) continue;
    while (from < rank() && shape_[from] == 1) ++from;
    is_view = from < rank() && shape_[from] == shape[axis];
    if (is_view) strides[axis] = strides_[from++];
  }
  Tensor result = *this;
  if (!is_view || IsContiguous()) {
    ASSIGN_OR_RETURN(result, Contiguous());
    strides = RowMajorStrides(shape);
  }
  result.shape_ = std::move(shape);
  result.strides_ = std::move(strides);
  return result;
}

void Tensor::CopyFrom(const Tensor& source) {
  if (dtype_ == DType::kString) {
    CopyElements<std::string>(*this, source);
    return;
  }
  switch (SizeOf(dtype_)) {
    case 1:
      return CopyElements<std::array<std::byte, 1>>(*this, source);
    case 2:
      return CopyElements<std::array<std::byte, 2>>(*this, source);
    case 4:
      return CopyElements<std::array<std::byte, 4>>(*this, source);
    case 8:
      return CopyElements<std::array<std::byte, 8>>(*this, source);
    default:
      return CopyElements<std::array<std::byte, 16>>(*this, source);
  }
}

bool Tensor::SameBits(const Tensor& other) const {
  if (dtype_ != other.dtype_ || shape_ != other.shape_) return false;
  if (dtype_ == DType::kString) {
    return elements<std::string>() == other.elements<std::string>();
  }
  return size() == 0 || std::memcmp(data_, other.data_, ByteSize()) == 0;
}

absl::StatusOr<Tensor> Concatenate(absl::Span<const Tensor> parts, int axis) {
  if (parts.size() == 1) return parts[0];
  Shape shape = parts[0].shape();
  shape[axis] = 0;
  for (const Tensor& part : parts) shape[axis] += part.dim(axis);
  ASSIGN_OR_RETURN(Tensor joined, Tensor::Allocate(parts[0].dtype(), shape));
  int64_t start = 0;
  for (const Tensor& part : parts) {
    joined.Sliced(axis, start, part.dim(axis)).CopyFrom(part);
    start += part.dim(axis);
  }
  return joined;
}

void ForEachRun(std::initializer_list<const Tensor*> tensors,
                RunVisitor visit) {
  const Tensor& first = **tensors.begin();
  if (first.size() == 0) return;
  const size_t count = tensors.size();

  // Innermost first. Axes that every tensor walks evenly merge into one.
  Shape lengths;
  absl::InlinedVector<Shape, 4> steps;
  for (int axis = first.rank() - 1; axis >= 0; --axis) {
    if (first.dim(axis) == 1) continue;
    Shape step;
    bool merges = !lengths.empty();
    for (const Tensor* tensor : tensors) {
      const int64_t stride = tensor->strides()[axis];
      merges = merges && stride == steps.back()[step.size()] * lengths.back();
      step.push_back(stride);
    }
    if (merges) {
      lengths.back() *= first.dim(axis);
    } else {
      lengths.push_back(first.dim(axis));
      steps.push_back(std::move(step));
    }
  }
  if (lengths.empty()) {
    lengths.push_back(1);
    steps.emplace_back(count, 1);
  }

  Shape offsets(count, 0);
  Shape index(lengths.size(), 0);
  while (true) {
    visit(offsets, steps[0], lengths[0]);
    size_t axis = 1;
    for (; axis < lengths.size(); ++axis) {
      const bool wraps = ++index[axis] == lengths[axis];
      const int64_t moves = wraps ? 1 - lengths[axis] : 1;
      for (size_t i = 0; i < count; ++i) offsets[i] += moves * steps[axis][i];
      if (!wraps) break;
      index[axis] = 0;
    }
    if (axis == lengths.size()) return;
  }
}

}  // namespace insitu
