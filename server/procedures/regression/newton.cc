#include "server/procedures/regression/newton.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "common/base/errors.h"
#include "server/procedures/regression/diagnosis.h"

namespace insitu::procedures::regression {
namespace {

constexpr double kUnbounded = std::numeric_limits<double>::infinity();
constexpr double kRounding = 4 * std::numeric_limits<double>::epsilon();

// The intercept of the model without terms. With an offset it takes iterations,
// which ride along with the fit's. Its score falls as it rises.
class NullIntercept {
 public:
  NullIntercept(const Model& model, const Start& start)
      : is_reciprocal_(model.family.id == GlmFamily::kGammaInverse),
        value_(model.offset
                   ? start.sums.null_score / start.sums.null_information
                   : model.Link(start.totals.response / start.totals.weight)),
        is_found_(!model.offset || model.is_gaussian()) {}

  double value() const { return value_; }
  bool is_open() const { return !is_found_ && std::isfinite(value_); }
  double Result() const { return is_found_ ? value_ : std::nan(""); }

  void Update(const Evaluation& sums) {
    constexpr double kLongestStep = 3;
    if (!is_open()) return;
    const double unit = is_reciprocal_ ? std::abs(value_) : 1;
    double step = sums.null_score / sums.null_information;
    // The deviance's error is of the order of the step after this one, squared.
    is_found_ = std::abs(step) <= 1e-4 * unit;
    (step > 0 ? low_ : high_) = value_;
    if (!is_reciprocal_) step = std::clamp(step, -kLongestStep, kLongestStep);
    value_ += step;
    if (!is_found_ && (value_ <= low_ || value_ >= high_)) {
      value_ = (low_ + high_) / 2;
    }
  }

 private:
  bool is_reciprocal_;
  double value_;
  bool is_found_;
  double low_ = -kUnbounded;
  double high_ = kUnbounded;
};

// Under separation the steps stay long, while the rows that they move lose
// their weight and the deviance stops falling.
class Drift {
 public:
  // `gain` is the fall in deviance that the step promises, and `reach` what it
  // would promise with the weights of the start.
  void Observe(double gain, double reach, double negligible_gain) {
    drifts_ = reach > last_reach_ / 2 && gain < 1e-3 * reach;
    idle_steps_ = drifts_ && gain < negligible_gain ? idle_steps_ + 1 : 0;
    last_reach_ = reach;
  }

  bool has_begun() const { return drifts_; }
  bool is_certain() const { return idle_steps_ >= 3; }

 private:
  double last_reach_ = kUnbounded;
  bool drifts_ = false;
  int idle_steps_ = 0;
};

// Runs one fit. Not reusable.
class Newton {
 public:
  Newton(ProcedureCall& call, const Model& model, Steps& steps)
      : call_(call),
        model_(model),
        steps_(steps),
        penalty_(PenaltyOf(model)),
        method_(steps.Offers(Method::kCholesky) ? Method::kCholesky
                                                : Method::kQr) {}

  absl::StatusOr<Solution> Run() {
    call_.ExpectRuns(model_.max_iterations + 1);
    for (;;) {
      ++iterations_;
      ASSIGN_OR_RETURN(const Start start, steps_.RunStart(method_));
      const Triangle first(method_, start.sums.information, penalty_);
      if (SwitchesToQr(first)) continue;
      totals_ = start.totals;
      if (first.dependent() >= 0) return CollinearityError(model_, first);
      RETURN_IF_ERROR(CheckResponseVaries());
      RETURN_IF_ERROR(CheckResponseSize(start, first));
      return Iterate(start, first);
    }
  }

 private:
  bool SwitchesToQr(const Triangle& triangle) {
    if (method_ == Method::kQr || !steps_.Offers(Method::kQr)) return false;
    if (triangle.dependent() < 0 &&
        triangle.Condition() <= kLargestConditionOfCholesky) {
      return false;
    }
    method_ = Method::kQr;
    return true;
  }

  absl::Status CheckResponseVaries() const {
    if (model_.estimates_scale()) return absl::OkStatus();
    const double mean = totals_.response / totals_.weight;
    if (std::isfinite(model_.Link(mean))) return absl::OkStatus();
    return DataError("`", model_.response, "` is ", mean == 0 ? 0 : 1,
                     " in every row, so the estimates have no finite value");
  }

  // Squared residuals that underflow would pass for a perfect fit.
  absl::Status CheckResponseSize(const Start& start,
                                 const Triangle& first) const {
    if (!model_.is_gaussian()) return absl::OkStatus();
    const double size = start.sums.score.cwiseQuotient(first.lengths())
                            .lpNorm<Eigen::Infinity>();
    if (size == 0 || (size > 1e-140 && size < 1e154)) return absl::OkStatus();
    return DataError("`", model_.response, "` is too ",
                     size < 1 ? "small" : "large", " to square; rescale it");
  }

  absl::StatusOr<Solution> Iterate(const Start& start, const Triangle& first) {
    NullIntercept null(model_, start);
    // If the first step is too long, it is shortened towards the null model.
    base_ = Vector::Zero(model_.width());
    if (model_.design.has_intercept) base_[0] = null.value();
    step_ = first.Solve(start.sums.score) - base_;

    std::optional<Solution> solution;
    do {
      ++iterations_;
      ASSIGN_OR_RETURN(
          const Evaluation sums,
          steps_.RunIteration(method_, base_ + step_, null.value()));
      null.Update(sums);
      RETURN_IF_ERROR(Advance(sums, first, solution));
    } while (iterations_ < model_.max_iterations &&
             (!solution || !solution->converged || null.is_open()));
    if (!solution) {
      return DataError(
          "in ", iterations_,
          " iterations, no coefficients were found that keep every row's mean "
          "in range",
          model_.family.id == GlmFamily::kGammaInverse
              ? "; try the link `log`"
              : "; check that the offset is on the scale of the link");
    }
    solution->null_intercept = null.Result();
    solution->iterations = iterations_;
    return *std::move(solution);
  }

  // Takes the sums at `base_ + step_`, and chooses where to go next.
  absl::Status Advance(const Evaluation& sums, const Triangle& first,
                       std::optional<Solution>& solution) {
    const Vector point = base_ + step_;
    const Vector pull = penalty_.cwiseProduct(point);
    const double objective = sums.deviance + pull.dot(point);
    if (!std::isfinite(objective) || objective > acceptable_) {
      step_ /= 2;
      return absl::OkStatus();
    }
    const Triangle triangle =
        model_.is_gaussian() ? first
                             : Triangle(method_, sums.information, penalty_);
    if (SwitchesToQr(triangle)) return absl::OkStatus();
    if (triangle.dependent() >= 0) {
      return drift_.has_begun() ? Separation(first)
                                : CollinearityError(model_, triangle);
    }
    base_ = point;
    step_ = triangle.Solve(sums.score - pull);
    objective_ = objective;
    const double length = triangle.Length(step_);
    const double gain = length * length;
    const bool may_separate = !model_.estimates_scale() && model_.ridge == 0;
    if (may_separate) {
      drift_.Observe(gain, std::pow(first.Length(step_), 2), NegligibleGain());
      if (drift_.is_certain()) return Separation(first);
    }

    // How far rounding alone moves the weighted linear predictors.
    const Vector parts = triangle.lengths().cwiseProduct(point);
    const double unit =
        model_.is_gaussian() ? 0 : std::sqrt(TotalWorkingWeight());
    const double noise = kRounding * (parts.lpNorm<1>() + unit);
    const double residual = std::sqrt(std::max(objective, 0.0));
    if (!model_.is_gaussian()) {
      acceptable_ = objective + 1e-8 * std::abs(objective) +
                    4 * noise * (residual + unit);
    }
    const bool is_canonical = model_.family.id != GlmFamily::kGammaLog;
    solution = {
        .coefficients = base_ + step_,
        .totals = totals_,
        .expected = is_canonical ? triangle : first,
        .observed = triangle,
        .pearson = sums.pearson,
        .converged = length <= model_.tolerance * residual + noise &&
                     !(may_separate && MayBeDrifting(first)),
    };
    return absl::OkStatus();
  }

  // Beside a large deviance, the step that moves separated rows looks short.
  // By the weights of the start it is still as long as a row.
  bool MayBeDrifting(const Triangle& first) const {
    const double noise =
        kRounding * first.lengths().cwiseProduct(base_).lpNorm<1>();
    const double one_row = std::sqrt(totals_.weight / totals_.rows);
    return drift_.has_begun() || first.Length(step_) > 1e-3 * one_row + noise;
  }

  // Roughly; the gamma family's weights are near 1 in relative terms.
  double TotalWorkingWeight() const {
    return model_.family.id == GlmFamily::kPoisson ? totals_.response
                                                   : totals_.weight;
  }

  // Far less than one row with an event adds to the deviance.
  double NegligibleGain() const {
    return 1e-6 * std::min(totals_.weight, totals_.response) / totals_.rows;
  }

  absl::Status Separation(const Triangle& first) const {
    const bool is_complete = model_.family.id == GlmFamily::kBinomial &&
                             objective_ < totals_.weight / totals_.rows;
    return SeparationError(model_, first, step_, is_complete);
  }

  ProcedureCall& call_;
  const Model& model_;
  Steps& steps_;
  const Vector penalty_;
  Method method_;
  Totals totals_;
  int iterations_ = 0;

  // The last point that was accepted, its penalised deviance, and the step
  // from it that is being tried.
  Vector base_;
  double objective_ = kUnbounded;
  Vector step_;
  // A step that gives more than this is halved.
  double acceptable_ = kUnbounded;
  Drift drift_;
};

}  // namespace

Vector PenaltyOf(const Model& model) {
  Vector penalty = Vector::Constant(model.width(), model.ridge);
  if (model.design.has_intercept) penalty[0] = 0;
  return penalty;
}

absl::StatusOr<Solution> Minimise(ProcedureCall& call, const Model& model,
                                  Steps& steps) {
  return Newton(call, model, steps).Run();
}

}  // namespace insitu::procedures::regression
