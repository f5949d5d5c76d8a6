#include "server/engine/kernels/gram_batch.h"

#include <cblas.h>

#include <cmath>
#include <complex>
#include <utility>

#define LAPACK_COMPLEX_CPP
#include <lapacke.h>

#include "common/base/errors.h"
#include "server/engine/kernels/simd_columns.h"

namespace insitu {
namespace {

constexpr int64_t kBatchElements = 2 << 20;
constexpr int64_t kFewestRows = 2048;
constexpr int64_t kFewestRowsPerColumn = 4;
// With the columns scaled to length 1. The factor's relative error is about
// its square times epsilon, in any direction.
constexpr double kLargestCondition = 100;
// Beyond these, squares may have overflowed or lost digits to underflow.
constexpr double kShortestColumn = 1e-140;
constexpr double kLongestColumn = 1e140;

// Turns the upper triangle of a row-major Gram matrix into its factor, unless
// that would be inexact.
bool TryFactor(double* gram, lapack_int n) {
  std::vector<double> lengths(n);
  for (lapack_int j = 0; j < n; ++j) {
    lengths[j] = std::sqrt(gram[j * n + j]);
    // NaN fails too.
    const bool is_in_range =
        lengths[j] > kShortestColumn && lengths[j] < kLongestColumn;
    if (!is_in_range) return false;
  }
  for (lapack_int i = 0; i < n; ++i) {
    for (lapack_int j = i; j < n; ++j) {
      gram[i * n + j] /= lengths[i] * lengths[j];
    }
  }
  double reciprocal = 0;
  if (LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, 'L', n, gram, n) != 0 ||
      LAPACKE_dtrcon(LAPACK_COL_MAJOR, 'I', 'L', 'N', n, gram, n,
                     &reciprocal) != 0 ||
      reciprocal * kLargestCondition < 1) {
    return false;
  }
  for (lapack_int i = 0; i < n; ++i) {
    for (lapack_int j = i; j < n; ++j) gram[i * n + j] *= lengths[j];
  }
  return true;
}

}  // namespace

int64_t GramBatch::capacity() const { return kBatchElements / columns_; }

bool GramBatch::pays() const {
  return columns_ > 0 && capacity() >= kFewestRowsPerColumn * columns_;
}

bool GramBatch::full() const { return rows_ >= capacity(); }

absl::Status GramBatch::Add(const Tensor& block) {
  ASSIGN_OR_RETURN(Tensor dense, block.Contiguous());
  if (!gram_) {
    ASSIGN_OR_RETURN(gram_,
                     Tensor::Zeros(DType::kFloat64, {columns_, columns_}));
  }
  const int64_t rows = dense.dim(0);
  auto* const sums = gram_->mutable_data<double>();
  if (!simd::TryAddGram(dense.data<double>(), rows, columns_, sums)) {
    const auto side = static_cast<blasint>(columns_);
    cblas_dsyrk(CblasRowMajor, CblasUpper, CblasTrans, side,
                static_cast<blasint>(rows), 1, dense.data<double>(), side, 1,
                sums, side);
  }
  rows_ += rows;
  blocks_.push_back(std::move(dense));
  return absl::OkStatus();
}

std::vector<Tensor> GramBatch::TakeRows() {
  std::vector<Tensor> blocks = std::exchange(blocks_, {});
  std::optional<Tensor> gram = std::exchange(gram_, std::nullopt);
  if (std::exchange(rows_, 0) >= kFewestRows && gram &&
      TryFactor(gram->mutable_data<double>(),
                static_cast<lapack_int>(columns_))) {
    return {*std::move(gram)};
  }
  return blocks;
}

}  // namespace insitu
