#include "server/engine/non_finite.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "common/base/errors.h"
#include "common/ops/numerics_ops.h"
#include "common/ops/shape_rules.h"
#include "server/engine/kernel.h"

namespace insitu {
namespace {

// What is known of an element, as bits. The last two are of its sources.
constexpr unsigned kMarkNan = 1;
constexpr unsigned kMarkInfinite = 2;
constexpr unsigned kMarkNonZero = 4;
constexpr unsigned kMarkFromNan = 8;
constexpr unsigned kMarkFromInfinite = 16;

unsigned MarksOf(double x) {
  return (std::isnan(x) ? kMarkNan : 0) | (std::isinf(x) ? kMarkInfinite : 0) |
         (x != 0 ? kMarkNonZero : 0);
}

unsigned InheritedMarks(NonFinite source) {
  return (source.nan ? kMarkFromNan : 0) |
         (source.infinity ? kMarkFromInfinite : 0);
}

// In row-major order.
template <typename Visitor>
void ForEachFloat(const Tensor& tensor, Visitor visit) {
  VisitAmong<double, float, _Float16>(tensor.dtype(), [&]<typename T>() {
    ForEachRun({&tensor}, [&](Dims offsets, Dims steps, int64_t length) {
      const T* run = tensor.data<T>() + offsets[0];
      const int64_t step = steps[0];
      for (int64_t i = 0; i < length; ++i) {
        visit(static_cast<double>(run[i * step]));
      }
    });
  });
}

Tensor WithAxisFirst(const Tensor& tensor, int axis) {
  if (axis <= 0) return tensor;
  Ints order = AllAxes(tensor.rank());
  std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
  return tensor.Permuted(order);
}

// Its state is the flags alone. At a site it also knows, by column, how many
// rows stand behind each flag, so that the gate can leave out a thin column.
class NumericsCheck final : public FixedCombiner {
 public:
  // `row_axes` has an entry for each input. Without rows, the value counts as
  // one column.
  NumericsCheck(Tensor flags, Tensor columns, Ints row_axes, bool elementwise)
      : FixedCombiner({std::move(flags)}),
        columns_(std::move(columns)),
        row_axes_(std::move(row_axes)),
        elementwise_(elementwise) {}

  static absl::StatusOr<std::unique_ptr<Combiner>> Make(
      absl::Span<const TensorType> inputs, bool elementwise) {
    Ints row_axes;
    for (const TensorType& type : inputs) {
      row_axes.push_back(RowAxisOf(type.shape));
    }
    const int64_t width = row_axes[0] < 0 ? 1 : ElementCount(inputs[0].shape);
    ASSIGN_OR_RETURN(Tensor flags,
                     Tensor::Zeros(DType::kBool, {kNumericsFlagCount}));
    ASSIGN_OR_RETURN(Tensor columns,
                     Tensor::Zeros(DType::kInt64, {width, kTallies}));
    return std::make_unique<NumericsCheck>(std::move(flags), std::move(columns),
                                           std::move(row_axes), elementwise);
  }

  absl::Status Accumulate(absl::Span<const Tensor> inputs) override {
    if (inputs[0].size() == 0) return absl::OkStatus();
    ASSIGN_OR_RETURN(Tensor marks,
                     Tensor::Allocate(DType::kUint8, {inputs[0].size()}));
    auto* next = marks.mutable_data<uint8_t>();
    ForEachFloat(WithAxisFirst(inputs[0], static_cast<int>(row_axes_[0])),
                 [&](double x) { *next++ = MarksOf(x); });
    for (size_t i = 1; i < inputs.size(); ++i) Inherit(inputs, i, marks);
    Tally(marks);
    return absl::OkStatus();
  }

  bool Absorb(Combiner& later) override {
    const auto& other = dynamic_cast<const NumericsCheck&>(later);
    auto* total = columns_.mutable_data<int64_t>();
    for (int64_t count : other.columns_.elements<int64_t>()) *total++ += count;
    return true;
  }

  // A column counts only where the site would release its sum, with zeros for
  // the elements that say nothing about the flag.
  Withheld WithholdSmallCells(int64_t min_cell) override {
    auto* column = columns_.mutable_data<int64_t>();
    for (int64_t i = 0; i < columns_.dim(0); ++i, column += kTallies) {
      for (const int flag : {kFoundNan, kFoundInfinity}) {
        const int64_t support = column[kSupport + flag];
        if (support == 0 || support >= min_cell) continue;
        column[flag] = 0;
        part(0).mutable_data<bool>()[kLeftUnchecked] = true;
      }
    }
    return {};
  }

  absl::StatusOr<Tensors> TakeState() override {
    auto* flags = part(0).mutable_data<bool>();
    const auto* column = columns_.data<int64_t>();
    for (int64_t i = 0; i < columns_.dim(0); ++i, column += kTallies) {
      for (const int flag : {kFoundNan, kFoundInfinity}) {
        if (column[flag] > 0) flags[flag] = true;
      }
    }
    return FixedCombiner::TakeState();
  }

  absl::StatusOr<Tensors> Finalize() override { return TakeState(); }

 private:
  // For each column: the findings of both kinds, and then their support.
  static constexpr int kSupport = 2;
  static constexpr int kTallies = 4;

  void MergeChecked(absl::Span<const Tensor> state) override {
    auto* flag = part(0).mutable_data<bool>();
    for (const bool found : state[0].elements<bool>()) *flag++ |= found;
  }

  void Inherit(absl::Span<const Tensor> inputs, size_t index,
               Tensor& marks) const {
    const Tensor& source = inputs[index];
    const unsigned anywhere = InheritedMarks(NonFiniteIn(source));
    if (anywhere == 0) return;
    auto* next = marks.mutable_data<uint8_t>();
    if (elementwise_) {
      ForEachFloat(WithAxisFirst(source.BroadcastTo(inputs[0].shape()),
                                 static_cast<int>(row_axes_[0])),
                   [&](double x) {
                     *next++ |= InheritedMarks({std::isnan(x), std::isinf(x)});
                   });
      return;
    }
    const auto axis = static_cast<int>(row_axes_[index]);
    const int64_t rows = axis < 0 ? 1 : source.dim(axis);
    const int64_t width = marks.size() / rows;
    for (int64_t row = 0; row < rows; ++row) {
      const unsigned inherited =
          axis < 0 ? anywhere
                   : InheritedMarks(NonFiniteIn(source.Sliced(axis, row, 1)));
      for (int64_t i = 0; i < width; ++i) *next++ |= inherited;
    }
  }

  void Tally(const Tensor& marks) {
    auto* const first = columns_.mutable_data<int64_t>();
    const auto* const end = first + columns_.size();
    auto* column = first;
    for (const unsigned mark : marks.elements<uint8_t>()) {
      const bool is_nan = (mark & kMarkNan) != 0;
      const bool counts = (mark & kMarkNonZero) != 0;
      if (counts && (mark & kMarkFromNan) == 0) {
        ++column[kSupport + kFoundNan];
        if (is_nan) ++column[kFoundNan];
      }
      // NaNs in the other rows must not cover for one that may be infinite.
      if (counts && !is_nan && (mark & kMarkFromInfinite) == 0) {
        ++column[kSupport + kFoundInfinity];
        if ((mark & kMarkInfinite) != 0) ++column[kFoundInfinity];
      }
      column += kTallies;
      if (column == end) column = first;
    }
  }

  Tensor columns_;
  const Ints row_axes_;
  const bool elementwise_;
};

}  // namespace

NonFinite NonFiniteIn(const Tensor& tensor) {
  NonFinite found;
  ForEachFloat(tensor, [&](double x) {
    if (!std::isfinite(x)) (std::isnan(x) ? found.nan : found.infinity) = true;
  });
  return found;
}

absl::StatusOr<NonFinite> NonFiniteProduced(absl::Span<const Tensor> tensors,
                                            bool elementwise) {
  const NonFinite held = NonFiniteIn(tensors[0]);
  if (!held.nan && !held.infinity) return held;
  TensorTypes types;
  for (const Tensor& each : tensors) {
    types.push_back({each.dtype(), each.shape()});
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<Combiner> check,
                   NumericsCheck::Make(types, elementwise));
  RETURN_IF_ERROR(check->Accumulate(tensors));
  ASSIGN_OR_RETURN(const Tensors result, check->Finalize());
  const bool* flags = result[0].data<bool>();
  return NonFinite{flags[kFoundNan], flags[kFoundInfinity]};
}

void AddNumericsKernels(KernelTable& kernels) {
  kernels["numerics.check"].combiner = [](const OpCall& call,
                                          absl::Span<const TensorType>) {
    return NumericsCheck::Make(call.inputs,
                               call.attributes.Get<bool>("elementwise"));
  };
}

}  // namespace insitu
