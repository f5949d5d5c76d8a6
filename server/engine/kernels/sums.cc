// The reductions that accumulate: sum, any, size, moments and prod.
#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "common/base/errors.h"
#include "server/engine/kernel.h"
#include "server/engine/kernels/fold.h"
#include "server/engine/kernels/simd.h"
#include "server/engine/kernels/simd_columns.h"

namespace insitu {
namespace {

// Adding bools is `or`.
template <typename T>
void AddTo(T& sum, T x) {
  sum = static_cast<T>(sum + x);
}

// State: the sums.
template <typename T>
class Sum : public FixedCombiner {
 public:
  Sum(Tensors zeros, const Attributes& attributes)
      : FixedCombiner(std::move(zeros)), axes_(attributes.Get<Ints>("axis")) {}

  absl::Status Accumulate(absl::Span<const Tensor> inputs) override {
    ASSIGN_OR_RETURN(const Fold fold, Fold::Along(inputs[0], axes_));
    T* totals = sums();
    if constexpr (std::is_same_v<T, double>) {
      for (int64_t i = 0; i < fold.outer; ++i) {
        simd::AddColumnSums(fold.Line<double>(i, 0), fold.length, fold.inner,
                            totals + i * fold.inner);
      }
    } else {
      fold.ForEach<T>(
          [totals](int64_t cell, int64_t, T x) { AddTo(totals[cell], x); });
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Tensors> Finalize() override { return TakeState(); }

 protected:
  T* sums() { return part(0).template mutable_data<T>(); }
  const Ints& axes() const { return axes_; }

 private:
  void MergeChecked(absl::Span<const Tensor> state) override {
    T* total = sums();
    for (T x : state[0].elements<T>()) AddTo(*total++, x);
  }

  const Ints axes_;
};

class Size : public Sum<int64_t> {
 public:
  using Sum::Sum;

  absl::Status Accumulate(absl::Span<const Tensor> inputs) override {
    int64_t count = 1;
    for (int64_t axis : axes()) count *= inputs[0].shape()[axis];
    *sums() += count;
    return absl::OkStatus();
  }
};

absl::StatusOr<Tensors> ZeroTensors(int count, const TensorType& type) {
  Tensors zeros(count);
  for (Tensor& tensor : zeros) {
    ASSIGN_OR_RETURN(tensor, Tensor::Zeros(type.dtype, type.shape));
  }
  return zeros;
}

// State: count, mean, and sum of squared deviations from that mean. States
// merge by the formula of Chan, Golub and LeVeque, in which nothing cancels.
template <bool kSkipNan>
class Moments : public FixedCombiner {
 public:
  static constexpr int kParts = 3;

  Moments(Tensors zeros, const Attributes& attributes)
      : FixedCombiner(std::move(zeros)), axes_(attributes.Get<Ints>("axis")) {}

  absl::Status Accumulate(absl::Span<const Tensor> inputs) override {
    ASSIGN_OR_RETURN(const Fold fold, Fold::Along(inputs[0], axes_));
    if (fold.tensor.size() == 0) return absl::OkStatus();
    ASSIGN_OR_RETURN(Tensors block,
                     ZeroTensors(kParts, {DType::kFloat64, part(0).shape()}));
    double* count = block[0].mutable_data<double>();
    double* mean = block[1].mutable_data<double>();
    double* sums = block[2].mutable_data<double>();
    const int64_t cells = block[0].size();
    if constexpr (kSkipNan) {
      fold.ForEach<double>([=](int64_t cell, int64_t, double x) {
        count[cell] += std::isnan(x) ? 0 : 1;
      });
    } else {
      std::fill_n(count, cells, static_cast<double>(fold.length));
    }
    auto add_deviations = [&](bool squared) {
      if (!kSkipNan && fold.outer == 1) {
        return simd::AddDeviations(fold.Line<double>(0, 0), fold.length,
                                   fold.inner, mean, squared, sums);
      }
      fold.ForEach<double>([=](int64_t cell, int64_t, double x) {
        const double deviation = x - mean[cell];
        const double term = squared ? deviation * deviation : deviation;
        sums[cell] += kSkipNan && std::isnan(x) ? 0 : term;
      });
    };
    // The second pass removes the rounding error of the first, which merging
    // would otherwise magnify for data far from zero.
    for (int pass = 0; pass < 2; ++pass) {
      add_deviations(/*squared=*/false);
      for (int64_t cell = 0; cell < cells; ++cell) {
        mean[cell] += std::exchange(sums[cell], 0) / std::max(count[cell], 1.0);
      }
    }
    add_deviations(/*squared=*/true);
    MergeChecked(block);
    return absl::OkStatus();
  }

  absl::StatusOr<Tensors> Finalize() override {
    return Tensors{part(0), part(2)};
  }

 private:
  void MergeChecked(absl::Span<const Tensor> state) override {
    for (int64_t cell = 0; cell < state[0].size(); ++cell) {
      double& count = part(0).template mutable_data<double>()[cell];
      double& mean = part(1).template mutable_data<double>()[cell];
      double& squares = part(2).template mutable_data<double>()[cell];
      const double added = state[0].data<double>()[cell];
      if (added == 0) continue;
      const double delta = state[1].data<double>()[cell] - mean;
      const double share = added / (count + added);
      squares += state[2].data<double>()[cell] + delta * count * share * delta;
      mean += delta * share;
      count += added;
    }
  }

  const Ints axes_;
};

using MadeCombiner = absl::StatusOr<std::unique_ptr<Combiner>>;

template <typename Class, int kParts = 1>
MadeCombiner Make(const OpCall& call, absl::Span<const TensorType> outputs) {
  ASSIGN_OR_RETURN(Tensors zeros, ZeroTensors(kParts, outputs[0]));
  return std::make_unique<Class>(std::move(zeros), call.attributes);
}

MadeCombiner MakeSum(const OpCall& call, absl::Span<const TensorType> outputs) {
  if (outputs[0].dtype == DType::kInt64) {
    return Make<Sum<int64_t>>(call, outputs);
  }
  if (outputs[0].dtype == DType::kUint64) {
    return Make<Sum<uint64_t>>(call, outputs);
  }
  return Make<Sum<double>>(call, outputs);
}

MadeCombiner MakeMoments(const OpCall& call,
                         absl::Span<const TensorType> outputs) {
  constexpr int kParts = Moments<true>::kParts;
  return call.attributes.Get<bool>("skip_nan")
             ? Make<Moments<true>, kParts>(call, outputs)
             : Make<Moments<false>, kParts>(call, outputs);
}

// It never runs over a site's rows, so it needs no combiner.
absl::StatusOr<Tensors> MultiplyAlong(const KernelCall& call) {
  ASSIGN_OR_RETURN(
      const Fold fold,
      Fold::Along(call.inputs[0], call.attributes.Get<Ints>("axis")));
  ASSIGN_OR_RETURN(Tensor result, call.AllocateOutput());
  VisitAmong<double, int64_t, uint64_t>(result.dtype(), [&]<typename T>() {
    T* products = result.mutable_data<T>();
    std::fill_n(products, result.size(), 1);
    fold.ForEach<T>(
        [products](int64_t cell, int64_t, T x) { products[cell] *= x; });
  });
  return OneOutput(std::move(result));
}

}  // namespace

void AddSumKernels(KernelTable& kernels) {
  kernels["sum"].combiner = MakeSum;
  kernels["any"].combiner = Make<Sum<bool>>;
  kernels["size"].combiner = Make<Size>;
  kernels["moments"].combiner = MakeMoments;
  kernels["prod"].run = MultiplyAlong;
}

}  // namespace insitu
