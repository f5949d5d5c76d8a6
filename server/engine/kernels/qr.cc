// The triangular factor of rows that arrive in blocks, and from several sites.
#include <cblas.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <memory>
#include <vector>

#define LAPACK_COMPLEX_CPP
#include <lapacke.h>

#include "common/base/errors.h"
#include "server/engine/kernel.h"
#include "server/engine/kernels/gram_batch.h"
#include "server/engine/kernels/regression.h"

namespace insitu {
namespace {

// The state that leaves is not the triangle. Where a column depends on earlier
// ones, rounding alone picks the triangle's row, which can then be one row of
// the data, and no threshold tells such a pivot from a small one. The state is
// the symmetric square root of the Gram matrix, with the columns scaled to
// length 1 while it is taken. That is a continuous function of the Gram matrix,
// and its rows have the same triangular factor as the data's.
class Triangle : public Combiner {
 public:
  // `zeros` is square.
  explicit Triangle(Tensor zeros)
      : n_(static_cast<lapack_int>(zeros.dim(0))),
        factor_(std::move(zeros)),
        batch_(n_) {}

  absl::Status Accumulate(absl::Span<const Tensor> inputs) override {
    if (!batch_.pays()) return Reflect(inputs[0]);
    // A local array comes whole.
    constexpr int64_t kMostRows = 4096;
    const int64_t rows = inputs[0].dim(0);
    for (int64_t start = 0; start < rows; start += kMostRows) {
      RETURN_IF_ERROR(batch_.Add(
          inputs[0].Sliced(0, start, std::min(kMostRows, rows - start))));
      if (batch_.full()) {
        RETURN_IF_ERROR(EmptyBatch());
      }
    }
    return absl::OkStatus();
  }

  absl::Status Merge(absl::Span<const Tensor> state) override {
    if (state.size() != 1 || state[0].dtype() != DType::kFloat64 ||
        state[0].shape() != factor_.shape()) {
      return MalformedStateError();
    }
    RETURN_IF_ERROR(EmptyBatch());
    return Reflect(state[0]);
  }

  // Within a site, the triangle itself serves, which saves taking its root.
  bool Absorb(Combiner& later) override {
    auto& other = dynamic_cast<Triangle&>(later);
    problem_.Update(other.EmptyBatch());
    problem_.Update(Merge({other.factor_.Permuted({1, 0})}));
    return true;
  }

  absl::StatusOr<Tensors> TakeState() override {
    RETURN_IF_ERROR(EmptyBatch());
    const std::vector<double> lengths = ColumnLengths();
    if (!AllFinite(lengths)) return AllNan();
    if (std::ranges::count(lengths, 0) == n_) return Tensors{factor_};
    ASSIGN_OR_RETURN(const Tensor rotation, RotationToRoot(lengths));
    ASSIGN_OR_RETURN(Tensor root, Square());
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, n_, n_, n_, 1,
                rotation.data<double>(), n_, &at(0, 0), n_, 0,
                root.mutable_data<double>(), n_);
    return Tensors{root};
  }

  // No pivot is negative, and the row of a negligible one is zero.
  absl::StatusOr<Tensors> Finalize() override {
    constexpr double kNegligible = 64 * std::numeric_limits<double>::epsilon();
    RETURN_IF_ERROR(EmptyBatch());
    const std::vector<double> lengths = ColumnLengths();
    if (!AllFinite(lengths)) return AllNan();
    for (lapack_int i = 0; i < n_; ++i) {
      if (std::abs(at(i, i)) <= kNegligible * lengths[i]) FoldIntoLaterRows(i);
      if (at(i, i) < 0) cblas_dscal(n_ - i, -1, &at(i, i), n_);
    }
    return OneOutput(factor_.Permuted({1, 0}).Contiguous());
  }

 private:
  double& at(int64_t i, int64_t j) {
    return factor_.mutable_data<double>()[j * n_ + i];
  }

  absl::StatusOr<Tensor> Square() const {
    return Tensor::Zeros(DType::kFloat64, factor_.shape());
  }

  absl::Status EmptyBatch() {
    RETURN_IF_ERROR(problem_);
    for (const Tensor& rows : batch_.TakeRows()) RETURN_IF_ERROR(Reflect(rows));
    return absl::OkStatus();
  }

  absl::Status Reflect(const Tensor& block) {
    constexpr int64_t kMostRows = 512;
    const int64_t rows = n_ == 0 ? 0 : block.dim(0);
    for (int64_t start = 0; start < rows; start += kMostRows) {
      RETURN_IF_ERROR(
          AddRows(block.Sliced(0, start, std::min(kMostRows, rows - start))));
    }
    return absl::OkStatus();
  }

  absl::Status AddRows(const Tensor& rows) {
    const auto count = static_cast<lapack_int>(rows.dim(0));
    const lapack_int panel = std::min(n_, n_ > 128 ? 32 : 8);
    // An odd number of cache lines, so that the columns do not share sets.
    const lapack_int stride = (((count + 7) / 8) | 1) * 8;
    ASSIGN_OR_RETURN(Tensor columns,
                     Tensor::Allocate(DType::kFloat64, {n_, stride}));
    columns.Sliced(1, 0, count).Permuted({1, 0}).CopyFrom(rows);
    std::vector<double> reflectors(static_cast<size_t>(panel) * n_);
    std::vector<double> work(reflectors.size());
    if (LAPACKE_dtpqrt_work(LAPACK_COL_MAJOR, count, n_, 0, panel, &at(0, 0),
                            n_, columns.mutable_data<double>(), stride,
                            reflectors.data(), panel, work.data()) != 0) {
      return absl::InternalError("LAPACK rejected a block of rows");
    }
    return absl::OkStatus();
  }

  std::vector<double> ColumnLengths() {
    std::vector<double> lengths(n_);
    for (lapack_int j = 0; j < n_; ++j) {
      lengths[j] = cblas_dnrm2(j + 1, &at(0, j), 1);
    }
    return lengths;
  }

  static bool AllFinite(const std::vector<double>& values) {
    return std::ranges::all_of(values,
                               [](double x) { return std::isfinite(x); });
  }

  Tensors AllNan() {
    std::fill_n(&at(0, 0), factor_.size(), std::nan(""));
    return {factor_};
  }

  // Row-major V @ U.T, where U S V.T is the scaled triangle. Rotating the
  // triangle itself keeps the SVD's rounding out of the small singular values.
  absl::StatusOr<Tensor> RotationToRoot(const std::vector<double>& lengths) {
    ASSIGN_OR_RETURN(Tensor scaled, Square());
    ASSIGN_OR_RETURN(Tensor u, Square());
    ASSIGN_OR_RETURN(Tensor vh, Square());
    auto* const cells = scaled.mutable_data<double>();
    for (int64_t j = 0; j < n_; ++j) {
      for (int64_t i = 0; i <= j && lengths[j] > 0; ++i) {
        cells[j * n_ + i] = at(i, j) / lengths[j];
      }
    }
    std::vector<double> singular_values(n_);
    if (LAPACKE_dgesdd(LAPACK_COL_MAJOR, 'A', n_, n_, cells, n_,
                       singular_values.data(), u.mutable_data<double>(), n_,
                       vh.mutable_data<double>(), n_) != 0) {
      return DataError("the singular values did not converge");
    }
    cblas_dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, n_, n_, n_, 1,
                u.data<double>(), n_, vh.data<double>(), n_, 0, cells, n_);
    return scaled;
  }

  // By Givens rotations, so that the Gram matrix loses only the pivot.
  void FoldIntoLaterRows(lapack_int row) {
    at(row, row) = 0;
    for (lapack_int j = row + 1; j < n_; ++j) {
      if (at(row, j) == 0) continue;
      const double length = std::hypot(at(j, j), at(row, j));
      cblas_drot(n_ - j, &at(j, j), n_, &at(row, j), n_, at(j, j) / length,
                 at(row, j) / length);
      at(row, j) = 0;
    }
  }

  const lapack_int n_;
  // Upper triangular, and column-major as LAPACK wants it.
  Tensor factor_;
  GramBatch batch_;       // Rows that `factor_` still lacks.
  absl::Status problem_;  // Of Absorb, which cannot return one.
};

absl::StatusOr<std::unique_ptr<Combiner>> MakeTriangle(
    const OpCall&, absl::Span<const TensorType> outputs) {
  ASSIGN_OR_RETURN(Tensor zeros,
                   Tensor::Zeros(DType::kFloat64, outputs[0].shape));
  return std::make_unique<Triangle>(std::move(zeros));
}

}  // namespace

void AddQrKernels(KernelTable& kernels) {
  kernels["linalg.triangle"].combiner = MakeTriangle;
  AddExtendedKernels(kernels);
  AddScaledGramKernel(kernels);
  AddGlmKernels(kernels);
}

}  // namespace insitu
