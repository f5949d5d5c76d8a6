// Residuals and products with more digits than float64 has.
#include <cmath>
#include <limits>
#include <memory>
#include <vector>

#include "common/base/errors.h"
#include "server/engine/kernels/regression.h"
#include "server/engine/kernels/simd_extended.h"

namespace insitu {
namespace {

// Refining a least-squares solution needs only a few digits beyond float64's.
using Extended = long double;  // NOLINT(google-runtime-float)
static_assert(std::numeric_limits<Extended>::digits >= 64);

Extended ExtendedDot(const double* x, int64_t x_step, const double* y,
                     int64_t y_step, int64_t count) {
  // Two sums, so that an addition need not wait for the one before.
  Extended even = 0;
  Extended odd = 0;
  for (; count >= 2; count -= 2, x += 2 * x_step, y += 2 * y_step) {
    even += Extended{x[0]} * y[0];
    odd += Extended{x[x_step]} * y[y_step];
  }
  if (count > 0) even += Extended{x[0]} * y[0];
  return even + odd;
}

absl::StatusOr<Tensors> ExtendedResidual(const KernelCall& call) {
  const Tensor& a = call.inputs[0];
  const Tensor& x = call.inputs[1];
  const Tensor& b = call.inputs[2];
  ASSIGN_OR_RETURN(Tensor result, call.AllocateOutput());
  if (a.IsContiguous() && x.IsContiguous() && b.IsContiguous() &&
      simd::TryResiduals(a.data<double>(), a.dim(0), a.dim(1), x.data<double>(),
                         b.data<double>(), result.mutable_data<double>())) {
    return OneOutput(std::move(result));
  }
  for (int64_t row = 0; row < a.dim(0); ++row) {
    result.mutable_data<double>()[row] = static_cast<double>(
        b.data<double>()[row * b.strides()[0]] -
        ExtendedDot(a.data<double>() + row * a.strides()[0], a.strides()[1],
                    x.data<double>(), x.strides()[0], a.dim(1)));
  }
  return OneOutput(std::move(result));
}

// State: for each column, the sum in float64 and what that rounded away.
class ExtendedProduct : public FixedCombiner {
 public:
  explicit ExtendedProduct(Tensor zeros) : FixedCombiner({std::move(zeros)}) {}

  absl::Status Accumulate(absl::Span<const Tensor> inputs) override {
    const Tensor& a = inputs[0];
    const Tensor& b = inputs[1];
    if (a.IsContiguous() && b.IsContiguous() && TryVectors(a, b)) {
      return absl::OkStatus();
    }
    for (int64_t column = 0; column < a.dim(1); ++column) {
      Add(column, ExtendedDot(a.data<double>() + column * a.strides()[1],
                              a.strides()[0], b.data<double>(), b.strides()[0],
                              a.dim(0)));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Tensors> Finalize() override {
    return OneOutput(part(0).Sliced(1, 0, 1).Reshaped({part(0).dim(0)}));
  }

 private:
  void MergeChecked(absl::Span<const Tensor> state) override {
    const auto* pair = state[0].data<double>();
    for (int64_t column = 0; column < state[0].dim(0); ++column, pair += 2) {
      Add(column, Extended{pair[0]} + pair[1]);
    }
  }

  bool TryVectors(const Tensor& a, const Tensor& b) {
    std::vector<double> sums(a.dim(1));
    std::vector<double> errors(a.dim(1));
    if (!simd::TryAddProducts(a.data<double>(), a.dim(0), a.dim(1),
                              b.data<double>(), sums.data(), errors.data())) {
      return false;
    }
    for (int64_t column = 0; column < a.dim(1); ++column) {
      Add(column, Extended{sums[column]} + errors[column]);
    }
    return true;
  }

  void Add(int64_t column, Extended addend) {
    double* pair = part(0).mutable_data<double>() + 2 * column;
    const Extended sum = Extended{pair[0]} + pair[1] + addend;
    pair[0] = static_cast<double>(sum);
    pair[1] = std::isfinite(pair[0]) ? static_cast<double>(sum - pair[0]) : 0;
  }
};

absl::StatusOr<std::unique_ptr<Combiner>> MakeExtendedProduct(
    const OpCall&, absl::Span<const TensorType> outputs) {
  ASSIGN_OR_RETURN(Tensor zeros,
                   Tensor::Zeros(DType::kFloat64, {outputs[0].shape[0], 2}));
  return std::make_unique<ExtendedProduct>(std::move(zeros));
}

}  // namespace

void AddExtendedKernels(KernelTable& kernels) {
  kernels["linalg.residual"].run = ExtendedResidual;
  kernels["linalg.extended_product"].combiner = MakeExtendedProduct;
}

}  // namespace insitu
