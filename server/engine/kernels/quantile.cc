// Counts the elements of each column that are at or below some thresholds.
#include <cmath>
#include <memory>
#include <numeric>
#include <utility>

#include "common/base/errors.h"
#include "server/engine/kernel.h"

namespace insitu {
namespace {

// State: for each threshold, the elements that it is the first to reach.
class ThresholdCounts : public FixedCombiner {
 public:
  explicit ThresholdCounts(Tensor zeros) : FixedCombiner({std::move(zeros)}) {}

  absl::Status Accumulate(absl::Span<const Tensor> inputs) override {
    const Tensor& x = inputs[0];
    ASSIGN_OR_RETURN(const Tensor thresholds, inputs[1].Contiguous());
    // Every block has the same ones.
    if (!std::exchange(has_checked_, true)) {
      RETURN_IF_ERROR(CheckRising(thresholds));
    }
    const int64_t width = thresholds.dim(1);
    for (int64_t column = 0; column < x.dim(1); ++column) {
      const double* own = thresholds.data<double>() + column * width;
      int64_t* counts = part(0).mutable_data<int64_t>() + column * width;
      for (int64_t row = 0; row < x.dim(0); ++row) {
        const double value =
            x.data<double>()[row * x.strides()[0] + column * x.strides()[1]];
        if (value <= own[width - 1]) ++counts[FirstToReach(own, width, value)];
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Tensors> Finalize() override {
    const int64_t width = part(0).dim(1);
    auto* counts = part(0).mutable_data<int64_t>();
    for (int64_t row = 0; row < part(0).dim(0); ++row, counts += width) {
      std::partial_sum(counts, counts + width, counts);
    }
    return TakeState();
  }

 private:
  static absl::Status CheckRising(const Tensor& thresholds) {
    const absl::Span<const double> all = thresholds.elements<double>();
    const auto width = static_cast<size_t>(thresholds.dim(1));
    for (size_t i = 0; i < all.size(); ++i) {
      if (std::isnan(all[i]) || (i % width > 0 && all[i] < all[i - 1])) {
        return PlanError(
            "each row of thresholds must be in rising order, without NaN");
      }
    }
    return absl::OkStatus();
  }

  // The last threshold must reach `value`. No branch depends on the data.
  static int64_t FirstToReach(const double* thresholds, int64_t count,
                              double value) {
    int64_t first = 0;
    for (; count > 1; count -= count / 2) {
      const int64_t half = count / 2;
      first +=
          half & -static_cast<int64_t>(thresholds[first + half - 1] < value);
    }
    return first;
  }

  void MergeChecked(absl::Span<const Tensor> state) override {
    auto* total = part(0).mutable_data<int64_t>();
    for (int64_t count : state[0].elements<int64_t>()) *total++ += count;
  }

  bool has_checked_ = false;
};

}  // namespace

void AddQuantileKernels(KernelTable& kernels) {
  kernels["quantile.count"].combiner = [](const OpCall&,
                                          absl::Span<const TensorType> outputs)
      -> absl::StatusOr<std::unique_ptr<Combiner>> {
    ASSIGN_OR_RETURN(Tensor zeros,
                     Tensor::Zeros(DType::kInt64, outputs[0].shape));
    return std::make_unique<ThresholdCounts>(std::move(zeros));
  };
}

}  // namespace insitu
