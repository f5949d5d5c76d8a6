// Kernels that rearrange, pick or order elements.
#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <numeric>
#include <string>

#include "common/base/errors.h"
#include "common/ops/shape_rules.h"
#include "server/engine/kernel.h"
#include "server/engine/kernels/fold.h"
#include "server/engine/kernels/scalar_math.h"

namespace insitu {
namespace {

int AxisOf(const KernelCall& call) {
  return static_cast<int>(call.attributes.Get<int64_t>("axis"));
}

// Copies the slices at `positions`, which are within bounds, along `axis`.
absl::StatusOr<Tensor> Gather(const Tensor& x, int axis, Dims positions,
                              Shape shape) {
  ASSIGN_OR_RETURN(Tensor result,
                   Tensor::Allocate(x.dtype(), std::move(shape)));
  if (result.size() == 0) return result;
  ASSIGN_OR_RETURN(const Fold fold, Fold::Along(x, {axis}));
  auto copy = [&]<typename T>(T* out, int64_t line) {
    for (int64_t outer = 0; outer < fold.outer; ++outer) {
      const T* first = fold.tensor.data<T>() + outer * fold.length * line;
      for (int64_t position : positions) {
        out = std::copy_n(first + position * line, line, out);
      }
    }
  };
  if (x.dtype() == DType::kString) {
    copy(result.mutable_data<std::string>(), fold.inner);
  } else {
    copy(result.mutable_data<std::byte>(), fold.inner * SizeOf(x.dtype()));
  }
  return result;
}

absl::StatusOr<Tensors> Take(const KernelCall& call) {
  const Tensor& x = call.inputs[0];
  const int axis = AxisOf(call);
  const int64_t length = x.dim(axis);
  ASSIGN_OR_RETURN(Tensor indices,
                   Tensor::Allocate(DType::kInt64, call.inputs[1].shape()));
  indices.CopyFrom(call.inputs[1]);
  const auto positions =
      absl::MakeSpan(indices.mutable_data<int64_t>(), indices.size());
  for (int64_t& position : positions) {
    if (position < -length || position >= length) {
      return PlanError("an index is out of bounds for axis ", axis,
                       " with length ", length);
    }
    if (position < 0) position += length;
  }
  const Shape& shape = call.outputs[0].shape;
  if (positions.size() == 1) {
    return OneOutput(x.Sliced(axis, positions[0], 1).Reshaped(shape));
  }
  return OneOutput(Gather(x, axis, positions, shape));
}

absl::StatusOr<Tensors> Compress(const KernelCall& call) {
  const Tensor& x = call.inputs[0];
  const Tensor& mask = call.inputs[1];
  if (mask.size() > 0 && mask.IsContiguous() &&
      std::memchr(mask.data<bool>(), 0, mask.size()) == nullptr) {
    return Tensors{x};
  }
  std::vector<int64_t> kept(mask.size());
  size_t count = 0;
  for (int64_t row = 0; row < mask.dim(0); ++row) {
    kept[count] = row;
    count += mask.data<bool>()[row * mask.strides()[0]] ? 1 : 0;
  }
  if (count == kept.size()) return Tensors{x};
  kept.resize(count);
  Shape shape = x.shape();
  shape[AxisOf(call)] = std::ssize(kept);
  return OneOutput(Gather(x, AxisOf(call), kept, std::move(shape)));
}

absl::StatusOr<Tensors> Slice(const KernelCall& call) {
  const Tensor& x = call.inputs[0];
  const int axis = AxisOf(call);
  const SliceRange range = ResolveSlice(call.attributes, x.dim(axis));
  return Tensors{x.Sliced(axis, range.start, range.count, range.step)};
}

absl::StatusOr<Tensors> Diag(const KernelCall& call) {
  ASSIGN_OR_RETURN(const Tensor x, call.inputs[0].Contiguous());
  const Shape& shape = call.outputs[0].shape;
  auto diagonal = [&](const Tensor& matrix) -> absl::StatusOr<Tensor> {
    ASSIGN_OR_RETURN(const Tensor flat, matrix.Reshaped({matrix.size()}));
    return flat.Sliced(0, 0, shape[0], matrix.dim(1) + 1);
  };
  if (x.rank() == 2) return OneOutput(diagonal(x));
  ASSIGN_OR_RETURN(Tensor matrix, Tensor::Zeros(x.dtype(), shape));
  ASSIGN_OR_RETURN(Tensor target, diagonal(matrix));
  target.CopyFrom(x);
  return OneOutput(std::move(matrix));
}

// Sorts positions through one comparison type, so that there is one sort.
absl::StatusOr<Tensor> Sort(const KernelCall& call, bool gives_positions) {
  ASSIGN_OR_RETURN(const Fold fold,
                   Fold::Along(call.inputs[0], {AxisOf(call)}));
  ASSIGN_OR_RETURN(Tensor result, call.AllocateOutput());
  if (result.size() == 0) return result;
  using Order = bool (*)(const Tensor&, int64_t, int64_t);
  Order comes_first = nullptr;
  VisitArithmetic(fold.tensor.dtype(), [&]<typename T>() {
    comes_first = [](const Tensor& x, int64_t i, int64_t j) {
      const T a = x.data<T>()[i];
      const T b = x.data<T>()[j];
      return a < b || (scalar::IsNan(b) && !scalar::IsNan(a));
    };
  });
  ASSIGN_OR_RETURN(Tensor scratch,
                   Tensor::Allocate(DType::kInt64, {fold.length}));
  const auto order =
      absl::MakeSpan(scratch.mutable_data<int64_t>(), fold.length);
  const int64_t size = SizeOf(result.dtype());
  for (int64_t cell = 0; cell < fold.outer * fold.inner; ++cell) {
    auto offset = [&](int64_t position) {
      return (cell / fold.inner * fold.length + position) * fold.inner +
             cell % fold.inner;
    };
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int64_t i, int64_t j) {
      return comes_first(fold.tensor, offset(i), offset(j));
    });
    for (int64_t i = 0; i < fold.length; ++i) {
      const void* from = &order[i];
      if (!gives_positions) {
        from = fold.tensor.data<std::byte>() + offset(order[i]) * size;
      }
      std::memcpy(result.mutable_data<std::byte>() + offset(i) * size, from,
                  size);
    }
  }
  return result;
}

template <typename Combine>
absl::StatusOr<Tensors> Running(const KernelCall& call) {
  ASSIGN_OR_RETURN(const Fold fold,
                   Fold::Along(call.inputs[0], {AxisOf(call)}));
  ASSIGN_OR_RETURN(Tensor result, call.AllocateOutput());
  VisitAmong<double, int64_t, uint64_t>(result.dtype(), [&]<typename T>() {
    T* out = result.mutable_data<T>();
    fold.ForEach<T>([&](int64_t, int64_t position, T x) {
      *out = position == 0 ? x : Combine{}(*(out - fold.inner), x);
      ++out;
    });
  });
  return OneOutput(std::move(result));
}

absl::StatusOr<Tensors> Argwhere(const KernelCall& call) {
  ASSIGN_OR_RETURN(const Tensor x, call.inputs[0].Contiguous());
  const int64_t count = std::ranges::count(x.elements<bool>(), true);
  ASSIGN_OR_RETURN(Tensor result,
                   Tensor::Allocate(DType::kInt64, {count, x.rank()}));
  auto* index = result.mutable_data<int64_t>();
  for (int64_t position = 0; position < x.size(); ++position) {
    if (!x.data<bool>()[position]) continue;
    int64_t rest = position;
    for (int axis = x.rank() - 1; axis >= 0; --axis) {
      index[axis] = rest % x.dim(axis);
      rest /= x.dim(axis);
    }
    index += x.rank();
  }
  return OneOutput(std::move(result));
}

// Bits that are equal where the elements are. NaN equals nothing.
template <typename T>
std::optional<uint64_t> IdentityOf(const Tensor& x, int64_t position) {
  const T element = x.data<T>()[position];
  if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(element);
  } else {
    const auto wide = static_cast<double>(element);
    if (std::isnan(wide)) return std::nullopt;
    return wide == 0 ? 0 : std::bit_cast<uint64_t>(wide);
  }
}

absl::StatusOr<Tensors> Distinct(const KernelCall& call) {
  ASSIGN_OR_RETURN(const Tensor flat,
                   call.inputs[0].Reshaped({call.inputs[0].size()}));
  ASSIGN_OR_RETURN(const Tensor x, flat.Contiguous());
  ASSIGN_OR_RETURN(Tensor inverse, call.AllocateOutput(1));
  // The table below is outside the tensors' budget.
  constexpr int64_t kScratchBytesPerElement = 80;
  if (x.size() > Tensor::SpareBytes() / kScratchBytesPerElement)
    return OutOfMemoryError();
  auto identity_of = IdentityOf<_Float16>;
  VisitArithmetic(x.dtype(),
                  [&]<typename T>() { identity_of = IdentityOf<T>; });
  absl::flat_hash_map<uint64_t, int64_t> numbers;
  Ints firsts;
  for (int64_t position = 0; position < x.size(); ++position) {
    int64_t number = std::ssize(firsts);
    if (const std::optional<uint64_t> identity = identity_of(x, position)) {
      number = numbers.try_emplace(*identity, number).first->second;
    }
    if (number == std::ssize(firsts)) firsts.push_back(position);
    inverse.mutable_data<int64_t>()[position] = number;
  }
  ASSIGN_OR_RETURN(const Tensor values,
                   Gather(x, 0, firsts, {std::ssize(firsts)}));
  return Tensors{values, inverse};
}

}  // namespace

void AddLayoutKernels(KernelTable& kernels) {
  kernels["transpose"].run = [](const KernelCall& call) {
    return OneOutput(
        call.inputs[0].Permuted(call.attributes.Get<Ints>("axes")));
  };
  kernels["reshape"].run = [](const KernelCall& call) {
    return OneOutput(call.inputs[0].Reshaped(call.outputs[0].shape));
  };
  kernels["concatenate"].run = [](const KernelCall& call) {
    return OneOutput(Concatenate(call.inputs, AxisOf(call)));
  };
  kernels["sort"].run = [](const KernelCall& call) {
    return OneOutput(Sort(call, /*gives_positions=*/false));
  };
  kernels["argsort"].run = [](const KernelCall& call) {
    return OneOutput(Sort(call, /*gives_positions=*/true));
  };
  kernels["slice"].run = Slice;
  kernels["take"].run = Take;
  kernels["compress"].run = Compress;
  kernels["diag"].run = Diag;
  kernels["cumsum"].run = Running<std::plus<>>;
  kernels["cumprod"].run = Running<std::multiplies<>>;
  kernels["argwhere"].run = Argwhere;
  kernels["distinct"].run = Distinct;
}

}  // namespace insitu
