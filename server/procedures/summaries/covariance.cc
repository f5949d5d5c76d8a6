#include "server/procedures/summaries/covariance.h"

#include <cmath>

#include "common/base/errors.h"

namespace insitu::procedures {

Step DeclareScatter(ProcedureCall& call, const NumericInput& input) {
  const Lazy x = input.complete;
  const Lazy mean = Call("mean", {x}, {{"axis", Ints{0}}});
  const Lazy deviations = x - mean;
  // The deviations' sum is what rounding left out of the mean.
  return call.Declare("covariance",
                      {CountRows(x), mean, SumOverRows(deviations),
                       CrossProduct(deviations, deviations)});
}

absl::StatusOr<Scatter> RunScatter(ProcedureCall& call, Step step,
                                   const Strings& names) {
  ASSIGN_OR_RETURN(const StepResult result, call.Run(step));
  const double rows = result.Number(0);
  RETURN_IF_ERROR(CheckCompleteRows(rows, 2));
  const Vector sums = ToVector(result.tensor(2));
  Scatter scatter = {.rows = static_cast<int64_t>(rows),
                     .mean = ToVector(result.tensor(1)) + sums / rows,
                     .products = ToMatrix(result.tensor(3))};
  const Vector squares = scatter.products.diagonal();
  RETURN_IF_ERROR(CheckFiniteColumns(squares, names));
  for (Eigen::Index i = 0; i < sums.size(); ++i) {
    for (Eigen::Index j = 0; j <= i; ++j) {
      scatter.products(i, j) -= sums[i] * (sums[j] / rows);
      scatter.products(j, i) = scatter.products(i, j);
    }
  }
  // All that is left of a constant column is rounding.
  constexpr double kRounding = 1e-13;
  for (Eigen::Index i = 0; i < sums.size(); ++i) {
    if (scatter.products(i, i) > kRounding * squares[i]) continue;
    scatter.products.row(i).setZero();
    scatter.products.col(i).setZero();
  }
  return scatter;
}

absl::Status CheckCompleteRows(double rows, int64_t fewest) {
  if (rows >= static_cast<double>(fewest)) return absl::OkStatus();
  return DataError("needs at least ", fewest,
                   " row(s) without a missing cell; widen the filter, or "
                   "choose other `columns`");
}

absl::Status CheckFiniteColumns(const Vector& statistics,
                                const Strings& names) {
  for (Eigen::Index i = 0; i < statistics.size(); ++i) {
    if (std::isfinite(statistics[i])) continue;
    return DataError("column `", names[i],
                     "` holds an infinite value, or one too large to square; "
                     "filter those rows out, or scale the column");
  }
  return absl::OkStatus();
}

}  // namespace insitu::procedures
