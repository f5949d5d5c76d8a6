// numpy.linalg on LAPACK, through the routines that NumPy calls, so that
// vectors have NumPy's signs.
#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <numeric>

#define LAPACK_COMPLEX_CPP
#include <lapacke.h>

#include "common/base/errors.h"
#include "server/engine/kernel.h"

namespace insitu {
namespace {

// A column-major float64 matrix, as LAPACK reads and overwrites it.
class Matrix {
 public:
  // With ones on the diagonal.
  static absl::StatusOr<Matrix> Identity(int64_t rows, int64_t columns) {
    // LAPACK counts elements and workspace in 32 bits.
    if (rows * columns > std::numeric_limits<lapack_int>::max() / 8 ||
        std::max(rows, columns) > std::numeric_limits<lapack_int>::max()) {
      return absl::ResourceExhaustedError("the matrix is too large for LAPACK");
    }
    ASSIGN_OR_RETURN(const Tensor stored,
                     Tensor::Zeros(DType::kFloat64, {columns, rows}));
    Matrix matrix(stored.Permuted({1, 0}));
    for (int64_t i = 0; i < std::min(rows, columns); ++i) matrix.at(i, i) = 1;
    return matrix;
  }

  static absl::StatusOr<Matrix> CopyOf(const Tensor& x) {
    ASSIGN_OR_RETURN(Matrix matrix, Identity(x.dim(0), x.dim(1)));
    matrix.tensor_.CopyFrom(x);
    return matrix;
  }

  Tensor& tensor() { return tensor_; }
  double* data() { return tensor_.mutable_data<double>(); }
  double& at(int64_t i, int64_t j) { return data()[j * rows() + i]; }
  lapack_int rows() const { return static_cast<lapack_int>(tensor_.dim(0)); }
  lapack_int columns() const { return static_cast<lapack_int>(tensor_.dim(1)); }
  lapack_int leading() const { return std::max(rows(), 1); }
  bool empty() const { return tensor_.size() == 0; }

  bool IsFinite() {
    return std::all_of(data(), data() + tensor_.size(),
                       [](double x) { return std::isfinite(x); });
  }

  // Zeroes what is above the diagonal, or what is below it.
  void KeepTriangle(bool lower) {
    for (int64_t j = 0; j < columns() && !empty(); ++j) {
      for (int64_t i = 0; i < rows(); ++i) {
        if (lower ? i < j : i > j) at(i, j) = 0;
      }
    }
  }

 private:
  explicit Matrix(Tensor tensor) : tensor_(std::move(tensor)) {}

  Tensor tensor_;
};

absl::Status Check(lapack_int info, std::string_view failure) {
  if (info == 0) return absl::OkStatus();
  if (info > 0) return DataError(failure);
  return absl::ResourceExhaustedError("LAPACK could not get its workspace");
}

// The iterative routines can loop or abort on NaN.
absl::Status CheckFinite(Matrix& a) {
  if (a.IsFinite()) return absl::OkStatus();
  return DataError("the matrix holds NaN or infinity");
}

absl::StatusOr<Tensor> SolveFor(const Tensor& coefficients, Matrix b) {
  ASSIGN_OR_RETURN(Matrix a, Matrix::CopyOf(coefficients));
  if (a.empty()) return b.tensor();
  std::vector<lapack_int> pivots(a.rows());
  RETURN_IF_ERROR(
      Check(LAPACKE_dgesv(LAPACK_COL_MAJOR, a.rows(), b.columns(), a.data(),
                          a.leading(), pivots.data(), b.data(), b.leading()),
            "the matrix is singular"));
  return b.tensor();
}

// A vector counts as one column.
absl::StatusOr<Matrix> CopyColumns(const Tensor& given) {
  ASSIGN_OR_RETURN(
      const Tensor columns,
      given.Reshaped({given.dim(0), given.rank() == 2 ? given.dim(1) : 1}));
  return Matrix::CopyOf(columns);
}

absl::StatusOr<Tensors> Solve(const KernelCall& call) {
  ASSIGN_OR_RETURN(Matrix b, CopyColumns(call.inputs[1]));
  ASSIGN_OR_RETURN(const Tensor x, SolveFor(call.inputs[0], std::move(b)));
  return OneOutput(x.Reshaped(call.inputs[1].shape()));
}

absl::StatusOr<Tensors> SolveTriangular(const KernelCall& call) {
  ASSIGN_OR_RETURN(Matrix a, Matrix::CopyOf(call.inputs[0]));
  ASSIGN_OR_RETURN(Matrix b, CopyColumns(call.inputs[1]));
  if (!b.empty()) {
    const char triangle = call.attributes.Get<bool>("lower") ? 'L' : 'U';
    RETURN_IF_ERROR(Check(LAPACKE_dtrtrs(LAPACK_COL_MAJOR, triangle, 'N', 'N',
                                         a.rows(), b.columns(), a.data(),
                                         a.leading(), b.data(), b.leading()),
                          "the matrix is singular"));
  }
  return OneOutput(b.tensor().Reshaped(call.inputs[1].shape()));
}

// Overwrites `a` with its factors, and returns the row, counting from 1, that
// each row was swapped with. A singular matrix has factors too.
std::vector<lapack_int> FactorLu(Matrix& a) {
  std::vector<lapack_int> pivots(a.rows());
  if (!a.empty()) {
    LAPACKE_dgetrf(LAPACK_COL_MAJOR, a.rows(), a.columns(), a.data(),
                   a.leading(), pivots.data());
  }
  return pivots;
}

absl::StatusOr<Tensors> Lu(const KernelCall& call) {
  ASSIGN_OR_RETURN(Matrix a, Matrix::CopyOf(call.inputs[0]));
  ASSIGN_OR_RETURN(Tensor order, call.AllocateOutput(1));
  const std::vector<lapack_int> pivots = FactorLu(a);
  auto* rows = order.mutable_data<int64_t>();
  std::iota(rows, rows + a.rows(), 0);
  for (int i = 0; i < a.rows(); ++i) std::swap(rows[i], rows[pivots[i] - 1]);
  return Tensors{a.tensor(), order};
}

absl::StatusOr<Tensors> Determinant(const KernelCall& call) {
  ASSIGN_OR_RETURN(Matrix a, Matrix::CopyOf(call.inputs[0]));
  const std::vector<lapack_int> pivots = FactorLu(a);
  // The exponent is kept apart, so that only the result can overflow.
  double fraction = 1;
  int exponent = 0;
  for (int i = 0; i < a.rows(); ++i) {
    int added = 0;
    fraction *= pivots[i] == i + 1 ? a.at(i, i) : -a.at(i, i);
    fraction = std::frexp(fraction, &added);
    exponent += std::isfinite(fraction) ? added : 0;
  }
  return Tensors{Tensor::Scalar(std::ldexp(fraction, exponent))};
}

absl::StatusOr<Tensors> Invert(const KernelCall& call) {
  const Tensor& a = call.inputs[0];
  ASSIGN_OR_RETURN(Matrix identity, Matrix::Identity(a.dim(0), a.dim(0)));
  return OneOutput(SolveFor(a, std::move(identity)));
}

absl::StatusOr<Tensors> Cholesky(const KernelCall& call) {
  ASSIGN_OR_RETURN(Matrix a, Matrix::CopyOf(call.inputs[0]));
  a.KeepTriangle(/*lower=*/true);
  RETURN_IF_ERROR(Check(
      LAPACKE_dpotrf(LAPACK_COL_MAJOR, 'L', a.rows(), a.data(), a.leading()),
      "the matrix is not positive definite"));
  return Tensors{a.tensor()};
}

absl::StatusOr<Tensors> Eigh(const KernelCall& call) {
  ASSIGN_OR_RETURN(Matrix a, Matrix::CopyOf(call.inputs[0]));
  a.KeepTriangle(/*lower=*/true);
  RETURN_IF_ERROR(CheckFinite(a));
  ASSIGN_OR_RETURN(Tensor values, call.AllocateOutput(0));
  RETURN_IF_ERROR(
      Check(LAPACKE_dsyevd(LAPACK_COL_MAJOR, 'V', 'L', a.rows(), a.data(),
                           a.leading(), values.mutable_data<double>()),
            "the eigenvalues did not converge"));
  return Tensors{values, a.tensor()};
}

absl::StatusOr<Matrix> IdentityLike(const TensorType& type) {
  return Matrix::Identity(type.shape[0], type.shape[1]);
}

absl::StatusOr<Tensors> Svd(const KernelCall& call) {
  ASSIGN_OR_RETURN(Matrix a, Matrix::CopyOf(call.inputs[0]));
  RETURN_IF_ERROR(CheckFinite(a));
  ASSIGN_OR_RETURN(Matrix u, IdentityLike(call.outputs[0]));
  ASSIGN_OR_RETURN(Tensor s, call.AllocateOutput(1));
  ASSIGN_OR_RETURN(Matrix vh, IdentityLike(call.outputs[2]));
  if (!a.empty()) {
    const char job = call.attributes.Get("full_matrices", true) ? 'A' : 'S';
    RETURN_IF_ERROR(
        Check(LAPACKE_dgesdd(LAPACK_COL_MAJOR, job, a.rows(), a.columns(),
                             a.data(), a.leading(), s.mutable_data<double>(),
                             u.data(), u.leading(), vh.data(), vh.leading()),
              "the singular values did not converge"));
  }
  return Tensors{u.tensor(), s, vh.tensor()};
}

absl::StatusOr<Tensors> Qr(const KernelCall& call) {
  ASSIGN_OR_RETURN(Matrix a, Matrix::CopyOf(call.inputs[0]));
  ASSIGN_OR_RETURN(Matrix q, IdentityLike(call.outputs[0]));
  if (!a.empty()) {
    constexpr std::string_view kFailure = "the QR factorisation failed";
    const lapack_int reflectors = std::min(a.rows(), a.columns());
    std::vector<double> scales(reflectors);
    RETURN_IF_ERROR(
        Check(LAPACKE_dgeqrf(LAPACK_COL_MAJOR, a.rows(), a.columns(), a.data(),
                             a.leading(), scales.data()),
              kFailure));
    q.tensor()
        .Sliced(1, 0, reflectors)
        .CopyFrom(a.tensor().Sliced(1, 0, reflectors));
    RETURN_IF_ERROR(
        Check(LAPACKE_dorgqr(LAPACK_COL_MAJOR, q.rows(), q.columns(),
                             reflectors, q.data(), q.leading(), scales.data()),
              kFailure));
    a.KeepTriangle(/*lower=*/false);
  }
  return Tensors{q.tensor(), a.tensor().Sliced(0, 0, q.columns())};
}

// The matrix, vector or number at a flat position among the first axes.
absl::StatusOr<Tensor> StackEntry(Tensor stack, int stack_rank,
                                  int64_t position) {
  for (int axis = stack_rank - 1; axis >= 0; --axis) {
    const int64_t length = stack.dim(axis);
    stack = stack.Sliced(axis, position % length, 1);
    position /= length;
  }
  return stack.Reshaped(
      {stack.shape().begin() + stack_rank, stack.shape().end()});
}

using MatrixKernel = absl::StatusOr<Tensors> (*)(const KernelCall&);

absl::StatusOr<Tensors> RunOnStack(MatrixKernel kernel,
                                   const KernelCall& call) {
  const int stack_rank = call.inputs[0].rank() - 2;
  if (stack_rank == 0) return kernel(call);
  Tensors outputs;
  TensorTypes types;
  int64_t count = 0;
  for (const TensorType& type : call.outputs) {
    ASSIGN_OR_RETURN(outputs.emplace_back(),
                     Tensor::Allocate(type.dtype, type.shape));
    types.push_back(
        {type.dtype, {type.shape.begin() + stack_rank, type.shape.end()}});
    // A stack of empty results can be vast.
    if (outputs.back().size() > 0)
      count = ElementCount(Dims(type.shape).first(stack_rank));
  }
  Tensors inputs(call.inputs.size());
  for (int64_t position = 0; position < count; ++position) {
    if (call.stop != nullptr) {
      RETURN_IF_ERROR(call.stop->Check());
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      ASSIGN_OR_RETURN(inputs[i],
                       StackEntry(call.inputs[i], stack_rank, position));
    }
    ASSIGN_OR_RETURN(
        const Tensors results,
        kernel({call.attributes, inputs, types, call.graph, call.node}));
    for (size_t i = 0; i < outputs.size(); ++i) {
      ASSIGN_OR_RETURN(Tensor view,
                       StackEntry(outputs[i], stack_rank, position));
      view.CopyFrom(results[i]);
    }
  }
  return outputs;
}

}  // namespace

void AddFactorisationKernels(KernelTable& kernels) {
  // NaN in gives NaN out, as in NumPy, instead of an argument error.
  LAPACKE_set_nancheck(0);
  auto add = [&](std::string_view name, MatrixKernel kernel) {
    kernels[name].run = [kernel](const KernelCall& call) {
      return RunOnStack(kernel, call);
    };
  };
  add("linalg.solve", Solve);
  add("linalg.solve_triangular", SolveTriangular);
  add("linalg.inv", Invert);
  add("linalg.det", Determinant);
  add("linalg.lu", Lu);
  add("linalg.cholesky", Cholesky);
  add("linalg.eigh", Eigh);
  add("linalg.svd", Svd);
  add("linalg.qr", Qr);
}

}  // namespace insitu
