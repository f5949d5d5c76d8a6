// Cox's model with a baseline hazard for each site, by Newton's method.
#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "common/ops/op_def.h"
#include "server/procedures/design/design.h"
#include "server/procedures/inference.h"
#include "server/procedures/matrices.h"
#include "server/procedures/survival/survival.h"

namespace insitu::procedures {
namespace {

// The share of a column's information that the columns before it must leave.
constexpr double kLeastPivot = 1e-10;
// A step's squared length in standard errors is Newton's decrement. The last
// step must be this short, also by the errors at zero, which stay finite.
constexpr double kConvergedDecrement = 1e-16;
constexpr double kConvergedAtNull = 1e-10;
// Below this the decrement shrinks quadratically, unless rounding is all that
// is left or the maximum is at infinity.
constexpr double kSmallDecrement = 1e-8;
// In the latter case the information along the step vanishes.
constexpr double kVanishedInformation = 1e-4;
// A step that shrinks a pivot by more has leapt to where the likelihood is
// flat, and nothing tells a finite maximum from none.
constexpr double kMostPivotLoss = 100;
// Below this a variance, which is at least its inverse, may overflow.
constexpr double kLeastInformation = 1e-280;
constexpr int kMaxRefusedSteps = 3;

// The Cholesky factor of a matrix's leading columns, up to the first that
// depends on those before it.
class LeadingFactor {
 public:
  explicit LeadingFactor(const Matrix& a)
      : lower_(Matrix::Zero(a.rows(), a.rows())) {
    for (; rank_ < a.rows(); ++rank_) {
      auto row = lower_.row(rank_);
      for (Eigen::Index j = 0; j < rank_; ++j) {
        row[j] = (a(rank_, j) - row.head(j).dot(lower_.row(j).head(j))) /
                 lower_(j, j);
      }
      const double pivot = a(rank_, rank_) - row.head(rank_).squaredNorm();
      if (!(pivot > kLeastPivot * std::abs(a(rank_, rank_)))) return;
      row[rank_] = std::sqrt(pivot);
    }
  }

  Eigen::Index rank() const { return rank_; }
  bool is_whole() const { return rank_ == lower_.rows(); }
  Vector Pivots() const { return lower_.diagonal().cwiseAbs2(); }

  // `b` has rank() elements.
  Vector Solve(Vector b) const {
    for (Eigen::Index i = 0; i < rank_; ++i) {
      b[i] = (b[i] - lower_.row(i).head(i).dot(b.head(i))) / lower_(i, i);
    }
    for (Eigen::Index i = rank_ - 1; i >= 0; --i) {
      b[i] /= lower_(i, i);
      b.head(i) -= b[i] * lower_.row(i).head(i).transpose();
    }
    return b;
  }

 private:
  Matrix lower_;
  Eigen::Index rank_ = 0;
};

// The partial likelihood at some coefficients.
struct CoxPoint {
  Vector beta;
  double log_likelihood = 0;
  Vector score;
  Matrix information;
  int64_t rows = 0;
  int64_t events = 0;

  bool IsFinite() const {
    return std::isfinite(log_likelihood) && score.allFinite() &&
           information.allFinite();
  }
  double InformationAlong(const Vector& step) const {
    return step.dot(information.lazyProduct(step));
  }
};

class CoxFit {
 public:
  CoxFit(ProcedureCall& call, const Design& design, const FollowUp& follow_up,
         int max_iterations)
      : call_(call),
        names_(design.names),
        follow_up_(follow_up),
        max_iterations_(max_iterations) {
    const Lazy beta =
        design.rows.recording->Parameter("beta", {std::ssize(names_)});
    step_ = call.Declare(
        "iteration",
        CallWithOutputs(5, "survival.cox",
                        {design.matrix, Call("matmul", {design.matrix, beta}),
                         ColumnOf(design.rows, follow_up.time),
                         ColumnOf(design.rows, follow_up.event)}));
  }

  absl::StatusOr<CoxPoint> Maximise() {
    ASSIGN_OR_RETURN(null_, Evaluate(Vector::Zero(std::ssize(names_))));
    RETURN_IF_ERROR(CheckEstimable());
    CoxPoint point = null_;
    std::optional<double> last_decrement;
    while (true) {
      const LeadingFactor factor(point.information);
      const Vector step = factor.Solve(point.score);
      const double decrement = step.dot(point.score);
      if (decrement < kConvergedDecrement &&
          null_.InformationAlong(step) < kConvergedAtNull) {
        return point;
      }
      if (decrement < kSmallDecrement && last_decrement &&
          decrement > *last_decrement / 20) {
        if (HasVanished(point, step)) return MonotoneError(step);
        return point;
      }
      last_decrement = decrement;
      ASSIGN_OR_RETURN(point, Climb(point, factor.Pivots(), step));
    }
  }

  const CoxPoint& null() const { return null_; }
  // Each took one run of the step.
  int iterations() const { return iterations_; }

 private:
  absl::StatusOr<CoxPoint> Evaluate(const Vector& beta) {
    ++iterations_;
    const absl::StatusOr<StepResult> sums =
        call_.Run(step_, {{"beta", VectorTensor(beta)}});
    RETURN_IF_ERROR(
        NameBadColumn(call_, sums.status(),
                      {names_, {}, {follow_up_.time}, {follow_up_.event}}));
    return CoxPoint{beta,
                    sums->Number(0),
                    ToVector(sums->tensor(1)),
                    ToMatrix(sums->tensor(2)),
                    static_cast<int64_t>(sums->Number(3)),
                    static_cast<int64_t>(sums->Number(4))};
  }

  // Halves the step until it reaches a point that is no lower, and whose
  // information has a whole factor. A step that overshoots can also put the
  // risk on so few rows that a site refuses it.
  absl::StatusOr<CoxPoint> Climb(const CoxPoint& from, const Vector& pivots,
                                 Vector step) {
    const double floor =
        from.log_likelihood - 1e-10 * (1 + std::abs(from.log_likelihood));
    for (; iterations_ < max_iterations_; step /= 2) {
      absl::StatusOr<CoxPoint> next = Evaluate(from.beta + step);
      if (DetailOf(next.status()).rule == kMinCellRule &&
          ++refused_steps_ <= kMaxRefusedSteps) {
        continue;
      }
      RETURN_IF_ERROR(next.status());
      if (!next->IsFinite() || next->log_likelihood < floor) continue;
      const LeadingFactor factor(next->information);
      if (!factor.is_whole()) {
        if (HasVanished(from, step)) return MonotoneError(step);
      } else if (pivots.cwiseQuotient(factor.Pivots()).maxCoeff() <=
                 kMostPivotLoss) {
        return next;
      }
    }
    return DataError("the fit did not converge in ", max_iterations_,
                     " iteration(s); still moving: ", Movers(step),
                     ". Raise `maxiter`, or simplify the model");
  }

  absl::Status CheckEstimable() const {
    if (null_.rows == 0) return DataError("no row has every term");
    if (null_.events == 0) {
      return DataError("no row has an event: `", follow_up_.event,
                       "` is 0 in all that have every term");
    }
    for (Eigen::Index i = 0; i < null_.score.size(); ++i) {
      const double square = null_.information(i, i);
      const bool is_small = square > 0 && square < kLeastInformation;
      if (std::isfinite(square) && !is_small) continue;
      return DataError("`", names_[i], "` is too ",
                       is_small ? "small" : "large", " to square; scale it");
    }
    if (!null_.IsFinite()) return DataError("the sites' sums are not finite");
    const LeadingFactor factor(null_.information);
    return factor.is_whole() ? absl::OkStatus() : CollinearError(factor);
  }

  bool HasVanished(const CoxPoint& point, const Vector& step) const {
    return point.InformationAlong(step) <
           kVanishedInformation * null_.InformationAlong(step);
  }

  // The columns that count in a combination of the leading ones.
  std::string Movers(const Vector& weights) const {
    const Vector sizes = weights.cwiseAbs().cwiseProduct(
        null_.information.diagonal().head(weights.size()).cwiseSqrt());
    const double least = 1e-4 * sizes.maxCoeff();
    Strings names;
    for (Eigen::Index i = 0; i < sizes.size(); ++i) {
      if (sizes[i] >= least) names.push_back("`" + names_[i] + "`");
    }
    return absl::StrJoin(names, ", ");
  }

  absl::Status CollinearError(const LeadingFactor& factor) const {
    const Eigen::Index column = factor.rank();
    if (column == 0 || null_.information(column, column) <= 0) {
      return DataError("`", names_[column],
                       "` does not vary among the rows at risk at any one "
                       "site, and each site has its own baseline hazard. Drop "
                       "the term or the level");
    }
    return DataError(
        "`", names_[column], "` is collinear with ",
        Movers(factor.Solve(null_.information.col(column).head(column))),
        " within each site. Drop one of them");
  }

  absl::Status MonotoneError(const Vector& step) const {
    return DataError(
        "monotone likelihood: it keeps rising along ", Movers(step),
        ", so there is no finite estimate. A level may have no events, or a "
        "term may put the events in order. Merge levels, or drop the term");
  }

  ProcedureCall& call_;
  const Strings& names_;
  const FollowUp& follow_up_;
  const int max_iterations_;
  Step step_;
  CoxPoint null_;
  int iterations_ = 0;
  int refused_steps_ = 0;
};

ResultTable HazardRatioTable(const Strings& names, const Vector& beta,
                             const Vector& std_errors, double alpha) {
  const double z = -NormalQuantile(alpha / 2);
  ResultTable table("hazard_ratios");
  table.Texts("term", names);
  for (const auto& [name, side] :
       {std::pair("hazard_ratio", 0.0), {"low", -z}, {"high", z}}) {
    std::vector<double> ratios(names.size());
    for (Eigen::Index i = 0; i < beta.size(); ++i) {
      ratios[i] = std::exp(beta[i] + side * std_errors[i]);
    }
    table.Numbers(name, ratios);
  }
  return table;
}

}  // namespace

absl::StatusOr<Results> Cox(ProcedureCall& call) {
  ASSIGN_OR_RETURN(const FollowUp follow_up, ReadFollowUp(call));
  ASSIGN_OR_RETURN(const int64_t max_iterations,
                   call.options()["maxiter"].Integer(1, 1000, 100));
  ASSIGN_OR_RETURN(const Design design,
                   BuildDesign(call, {follow_up.time, follow_up.event},
                               Intercept::kAbsorbed));
  if (design.names.empty()) {
    return PlanError("the model has no column: each term has only one level");
  }
  CoxFit fit(call, design, follow_up, static_cast<int>(max_iterations));
  const Step count =
      call.Declare("rows", {design.input_rows}, StepRows::kAuxiliary);
  call.ExpectRuns(static_cast<int>(max_iterations) + 1);
  ASSIGN_OR_RETURN(const CoxPoint best, fit.Maximise());
  ASSIGN_OR_RETURN(const StepResult input_rows, call.Run(count));

  const Eigen::Index columns = best.beta.size();
  const LeadingFactor factor(best.information);
  Matrix covariance(columns, columns);
  for (Eigen::Index i = 0; i < columns; ++i) {
    RETURN_IF_ERROR(call.CheckStop());
    covariance.row(i) = factor.Solve(Vector::Unit(columns, i));
  }
  const Vector std_errors = covariance.diagonal().cwiseSqrt();
  const double ratio =
      std::max(0.0, 2 * (best.log_likelihood - fit.null().log_likelihood));
  ResultTable summary("summary");
  summary.Integers("rows", {best.rows})
      .Integers("dropped",
                {static_cast<int64_t>(input_rows.Number(0)) - best.rows})
      .Integers("events", {best.events})
      .Numbers("log_likelihood", {best.log_likelihood})
      .Numbers("null_log_likelihood", {fit.null().log_likelihood})
      .Numbers("likelihood_ratio", {ratio})
      .Integers("df", {columns})
      .Numbers("p_value", {ChiSquaredTail(ratio, static_cast<double>(columns))})
      .Integers("iterations", {fit.iterations()})
      .Numbers("alpha", {follow_up.alpha});
  return Results{
      CoefficientTable(design.names, Elements(best.beta), Elements(std_errors),
                       follow_up.alpha),
      HazardRatioTable(design.names, best.beta, std_errors, follow_up.alpha),
      MatrixTable("covariance", covariance, design.names, design.names),
      summary, design.coding};
}

}  // namespace insitu::procedures
