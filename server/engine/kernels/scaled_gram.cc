// The Gram matrix of rows that each have a factor.
#include <cblas.h>

#include <memory>

#include "common/base/errors.h"
#include "server/engine/kernels/regression.h"
#include "server/engine/kernels/simd_columns.h"

namespace insitu {
namespace {

// State: the sum so far, whose lower triangle is filled in when it is taken.
class ScaledGram : public FixedCombiner {
 public:
  ScaledGram(Tensor zeros, bool intercept)
      : FixedCombiner({std::move(zeros)}), intercept_(intercept) {}

  absl::Status Accumulate(absl::Span<const Tensor> inputs) override {
    const int64_t rows = inputs[0].dim(0);
    const int64_t columns = inputs[0].dim(1);
    const int64_t width = part(0).dim(0);
    if (rows == 0 || width == 0) return absl::OkStatus();
    ASSIGN_OR_RETURN(const Tensor a, inputs[0].Contiguous());
    ASSIGN_OR_RETURN(const Tensor factors, inputs[1].Contiguous());
    auto* const sums = part(0).mutable_data<double>();
    if (simd::TryAddScaledGram(a.data<double>(), rows, columns,
                               factors.data<double>(), intercept_, sums)) {
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(Tensor scaled,
                     Tensor::Allocate(DType::kFloat64, {rows, width}));
    const auto* from = a.data<double>();
    auto* to = scaled.mutable_data<double>();
    for (const double factor : factors.elements<double>()) {
      if (intercept_) *to++ = factor;
      for (int64_t j = 0; j < columns; ++j) *to++ = *from++ * factor;
    }
    const auto side = static_cast<blasint>(width);
    cblas_dsyrk(CblasRowMajor, CblasUpper, CblasTrans, side,
                static_cast<blasint>(rows), 1, scaled.data<double>(), side, 1,
                sums, side);
    return absl::OkStatus();
  }

  absl::StatusOr<Tensors> TakeState() override {
    const int64_t width = part(0).dim(0);
    auto* const sums = part(0).mutable_data<double>();
    for (int64_t i = 1; i < width; ++i) {
      for (int64_t j = 0; j < i; ++j) sums[i * width + j] = sums[j * width + i];
    }
    return FixedCombiner::TakeState();
  }

  absl::StatusOr<Tensors> Finalize() override { return TakeState(); }

 private:
  void MergeChecked(absl::Span<const Tensor> state) override {
    auto* sum = part(0).mutable_data<double>();
    for (const double addend : state[0].elements<double>()) *sum++ += addend;
  }

  const bool intercept_;
};

absl::StatusOr<std::unique_ptr<Combiner>> MakeScaledGram(
    const OpCall& call, absl::Span<const TensorType> outputs) {
  ASSIGN_OR_RETURN(Tensor zeros,
                   Tensor::Zeros(DType::kFloat64, outputs[0].shape));
  return std::make_unique<ScaledGram>(std::move(zeros),
                                      call.attributes.Get<bool>("intercept"));
}

}  // namespace

void AddScaledGramKernel(KernelTable& kernels) {
  kernels["linalg.scaled_gram"].combiner = MakeScaledGram;
}

}  // namespace insitu
