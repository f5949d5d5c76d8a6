#include "server/procedures/regression/factor.h"

#include <cmath>

namespace insitu::procedures::regression {
namespace {

// A column counts as dependent if its column of the scaled inverse is longer.
// Rounding alone gives about 1 / epsilon in QR, and its root in Cholesky.
constexpr double kLongestInverseOfQr = 1e12;
constexpr double kLongestInverseOfCholesky = 1e6;

}  // namespace

Triangle::Triangle(Method method, const Matrix& pooled, const Vector& penalty)
    : method_(method), lengths_(pooled.cols()), scaled_(pooled) {
  if (method == Method::kQr) {
    AddPenalty(penalty);
    for (Eigen::Index j = 0; j < scaled_.cols(); ++j) {
      lengths_[j] = std::sqrt(scaled_.col(j).squaredNorm());
    }
  } else {
    scaled_.diagonal() += penalty;
    lengths_ = scaled_.diagonal().cwiseSqrt();
  }
  for (Eigen::Index j = 0; j < scaled_.cols(); ++j) {
    if (lengths_[j] == 0) continue;
    scaled_.col(j) /= lengths_[j];
    if (method == Method::kCholesky) scaled_.row(j) /= lengths_[j];
  }
  scaled_.triangularView<Eigen::StrictlyLower>().setZero();
  Invert();
}

// As further rows, by Givens rotations.
void Triangle::AddPenalty(const Vector& penalty) {
  const Eigen::Index width = penalty.size();
  for (Eigen::Index first = 0; first < width; ++first) {
    Vector row = Vector::Zero(width);
    row[first] = std::sqrt(penalty[first]);
    for (Eigen::Index i = first; i < width; ++i) {
      if (row[i] == 0) continue;
      const double length = std::hypot(scaled_(i, i), row[i]);
      const double cosine = scaled_(i, i) / length;
      const double sine = row[i] / length;
      for (Eigen::Index j = i; j < width; ++j) {
        const double upper = scaled_(i, j);
        scaled_(i, j) = cosine * upper + sine * row[j];
        row[j] = cosine * row[j] - sine * upper;
      }
    }
  }
}

Vector Triangle::CholeskyColumn(Eigen::Index column) const {
  const Vector gram = scaled_.col(column).head(column);
  return scaled_.topLeftCorner(column, column)
      .transpose()
      .triangularView<Eigen::Lower>()
      .solve(gram);
}

// Column by column and without pivoting, unlike Eigen's decompositions, so that
// the column that is blamed is the last of a dependent set in the formula.
void Triangle::Invert() {
  const bool is_qr = method_ == Method::kQr;
  const double longest =
      is_qr ? kLongestInverseOfQr : kLongestInverseOfCholesky;
  scaled_inverse_.setZero(scaled_.rows(), scaled_.cols());
  for (Eigen::Index j = 0; j < scaled_.cols(); ++j) {
    const Vector above = is_qr ? scaled_.col(j).head(j) : CholeskyColumn(j);
    if (!is_qr) {
      scaled_.col(j).head(j) = above;
      scaled_(j, j) = std::sqrt(scaled_(j, j) - above.squaredNorm());
    }
    dependence_ =
        scaled_.topLeftCorner(j, j).triangularView<Eigen::Upper>().solve(above);
    const double pivot = scaled_(j, j);
    // NaN fails too.
    const bool is_clear =
        pivot * longest > std::sqrt(1 + dependence_.squaredNorm());
    if (!is_clear) {
      dependent_ = j;
      return;
    }
    scaled_inverse_.col(j).head(j) = dependence_ / -pivot;
    scaled_inverse_(j, j) = 1 / pivot;
  }
}

double Triangle::Length(const Vector& x) const {
  const Vector scaled_x = x.cwiseProduct(lengths_);
  const Vector product = scaled_ * scaled_x;
  return product.norm();
}

Vector Triangle::Solve(const Vector& b) const {
  Vector x = b.cwiseQuotient(lengths_);
  scaled_.transpose().triangularView<Eigen::Lower>().solveInPlace(x);
  scaled_.triangularView<Eigen::Upper>().solveInPlace(x);
  return x.cwiseQuotient(lengths_);
}

Matrix Triangle::Inverse() const {
  const Eigen::Index width = lengths_.size();
  Matrix inverse(width, width);
  for (Eigen::Index i = 0; i < width; ++i) {
    for (Eigen::Index j = i; j < width; ++j) {
      inverse(i, j) = inverse(j, i) =
          scaled_inverse_.row(i).tail(width - j).dot(
              scaled_inverse_.row(j).tail(width - j)) /
          lengths_[i] / lengths_[j];
    }
  }
  return inverse;
}

Vector Triangle::LengthsAcrossFirst() const {
  Vector lengths = lengths_;
  for (Eigen::Index j = 0; j < lengths.size(); ++j) {
    lengths[j] *= scaled_.col(j).tail(lengths.size() - 1).norm();
  }
  return lengths;
}

}  // namespace insitu::procedures::regression
