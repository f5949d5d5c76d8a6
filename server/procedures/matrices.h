// Between tensors, result tables and Eigen's matrices.
#ifndef SERVER_PROCEDURES_MATRICES_H_
#define SERVER_PROCEDURES_MATRICES_H_

#include <Eigen/Core>
#include <string>

#include "absl/types/span.h"
#include "common/types/tensor.h"
#include "server/procedures/results.h"

namespace insitu::procedures {

// Row-major, as tensors are.
using Matrix =
    Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Vector = Eigen::VectorXd;

// `tensor` is contiguous float64; for ToMatrix, of rank 2.
inline Vector ToVector(const Tensor& tensor) {
  return Eigen::Map<const Vector>(tensor.data<double>(), tensor.size());
}
inline Matrix ToMatrix(const Tensor& tensor) {
  return Eigen::Map<const Matrix>(tensor.data<double>(), tensor.dim(0),
                                  tensor.dim(1));
}

inline absl::Span<const double> Elements(const Vector& vector) {
  return absl::MakeConstSpan(vector.data(), vector.size());
}
inline Tensor VectorTensor(const Vector& vector) {
  return Tensor::Vector(Elements(vector));
}
inline Tensor MatrixTensor(const Matrix& matrix) {
  return Tensor::Of({matrix.rows(), matrix.cols()},
                    absl::MakeConstSpan(matrix.data(), matrix.size()));
}

// A first column of row labels, whose name is empty, and then the matrix.
inline ResultTable MatrixTable(std::string name, const Matrix& matrix,
                               const Strings& rows, const Strings& columns) {
  ResultTable table(std::move(name));
  table.Texts("", rows);
  for (Eigen::Index i = 0; i < matrix.cols(); ++i) {
    table.Numbers(columns[i], Elements(matrix.col(i)));
  }
  return table;
}

}  // namespace insitu::procedures

#endif  // SERVER_PROCEDURES_MATRICES_H_
