// The triangular factor of a model's information, however it was reached.
#ifndef SERVER_PROCEDURES_REGRESSION_FACTOR_H_
#define SERVER_PROCEDURES_REGRESSION_FACTOR_H_

#include <cstdint>

#include "server/procedures/matrices.h"

namespace insitu::procedures::regression {

enum class Method : uint8_t { kCholesky, kQr };

// An upper triangle R, with R.T @ R the information plus the penalty.
class Triangle {
 public:
  // `pooled` is the Gram matrix for kCholesky, and its factor for kQr.
  // `penalty` is added to the Gram matrix's diagonal.
  Triangle(Method method, const Matrix& pooled, const Vector& penalty);

  Method method() const { return method_; }
  // Of the weighted columns.
  const Vector& lengths() const { return lengths_; }
  // The first column that depends on earlier ones, as far as the method can
  // tell; or -1.
  Eigen::Index dependent() const { return dependent_; }
  // What each earlier column adds to that one, with all scaled to length 1.
  const Vector& dependence() const { return dependence_; }

  // The rest requires that no column is dependent.

  // An estimate of R's condition number, with its columns scaled to length 1.
  double Condition() const { return scaled_inverse_.norm(); }
  // The length of R @ x.
  double Length(const Vector& x) const;
  // x, such that R.T @ R @ x = b.
  Vector Solve(const Vector& b) const;
  // Of R.T @ R.
  Matrix Inverse() const;
  // The length of each column, less its part along the first one.
  Vector LengthsAcrossFirst() const;

 private:
  void AddPenalty(const Vector& penalty);
  // The factor's column above its pivot, from the scaled Gram matrix's.
  Vector CholeskyColumn(Eigen::Index column) const;
  void Invert();

  Method method_;
  Vector lengths_;
  Matrix scaled_;
  Matrix scaled_inverse_;
  Eigen::Index dependent_ = -1;
  Vector dependence_;
};

}  // namespace insitu::procedures::regression

#endif  // SERVER_PROCEDURES_REGRESSION_FACTOR_H_
