// The procedure `glm`. docs/regression.md describes its options and results.
#include <cmath>
#include <limits>

#include "absl/strings/str_format.h"
#include "common/base/errors.h"
#include "server/procedures/catalogue.h"
#include "server/procedures/inference.h"
#include "server/procedures/matrices.h"
#include "server/procedures/regression/model.h"
#include "server/procedures/regression/newton.h"
#include "server/procedures/regression/steps.h"

namespace insitu::procedures {
namespace regression {
namespace {

struct Fit {
  Finish sums;
  // The number of coefficients, or with a ridge their effective number.
  double parameters = 0;
  double residual_degrees = 0;
  double scale = 1;
  Matrix covariance;
};

absl::Status CheckVariances(const Model& model, const Vector& variances) {
  for (Eigen::Index j = 0; j < variances.size(); ++j) {
    if (std::isnormal(variances[j])) continue;
    return DataError("the variance of the estimate for `",
                     model.design.names[j],
                     "` is beyond the range of a float; rescale that column");
  }
  return absl::OkStatus();
}

absl::StatusOr<Fit> Complete(const Model& model, const Solution& solution,
                             Steps& steps) {
  Fit fit;
  const Matrix inverse = solution.expected.Inverse();
  const Vector variances = inverse.diagonal();
  RETURN_IF_ERROR(CheckVariances(model, variances));
  fit.parameters =
      static_cast<double>(model.width()) - PenaltyOf(model).dot(variances);
  fit.residual_degrees = solution.totals.observations - fit.parameters;
  auto scale_of = [&](double pearson) {
    return fit.residual_degrees > 0 ? pearson / fit.residual_degrees
                                    : std::nan("");
  };
  // As in statsmodels, a gaussian likelihood is at its own best scale.
  const double likelihood_scale =
      model.is_gaussian() ? solution.pearson / solution.totals.observations
                          : scale_of(solution.pearson);
  ASSIGN_OR_RETURN(
      fit.sums,
      steps.RunFinish(solution.coefficients, solution.null_intercept,
                      likelihood_scale,
                      model.is_robust ? solution.observed.Inverse() : inverse));
  if (model.estimates_scale()) fit.scale = scale_of(fit.sums.pearson);
  // A perfect fit has a scale of 0, or none.
  if (fit.scale > 0) {
    RETURN_IF_ERROR(CheckVariances(model, variances * fit.scale));
  }
  fit.covariance =
      model.is_robust ? fit.sums.robust_covariance : inverse * fit.scale;
  return fit;
}

void WarnOfLimits(ProcedureCall& call, const Model& model,
                  const Solution& solution, const Fit& fit) {
  if (!solution.converged) {
    call.Warn(absl::StrCat("glm did not converge in ", solution.iterations,
                           " iterations, so do not rely on its results. Raise "
                           "`maxiter`, or simplify the model."));
  }
  const double condition = solution.expected.Condition();
  if (solution.expected.method() == Method::kCholesky &&
      (model.is_gaussian() || condition > kLargestConditionOfCholesky)) {
    const double error =
        std::numeric_limits<double>::epsilon() * condition * condition;
    call.Warn(absl::StrFormat(
        "Under secure aggregation glm uses the Gram matrix in place of QR. The "
        "standard errors have about %.0f correct digits.",
        std::floor(-std::log10(error)) - 1));
  }
  if (model.estimates_scale() && fit.residual_degrees <= 0) {
    call.Warn(
        "glm has no residual degrees of freedom, so it cannot estimate the "
        "scale.");
  }
}

ResultTable SummaryTable(const Model& model, const Solution& solution,
                         const Fit& fit) {
  const Totals& totals = solution.totals;
  const bool is_qr = solution.expected.method() == Method::kQr;
  ResultTable table("summary");
  table.Texts("family", {std::string(model.family.name)})
      .Texts("link", {std::string(model.family.link)})
      .Integers("nobs", {std::llround(totals.rows)})
      .Integers("dropped", {std::llround(totals.input_rows - totals.rows)})
      .Numbers("df_model", {fit.parameters - 1})
      .Numbers("df_resid", {fit.residual_degrees})
      .Numbers("deviance", {fit.sums.deviance})
      .Numbers("null_deviance", {fit.sums.null_deviance})
      .Numbers("pearson_chi2", {fit.sums.pearson})
      .Numbers("scale", {fit.scale})
      .Numbers("llf", {fit.sums.log_likelihood})
      .Numbers("aic", {2 * (fit.parameters - fit.sums.log_likelihood)})
      .Numbers("ridge", {model.ridge})
      .Texts("cov_type", {model.is_robust ? "HC0" : "nonrobust"})
      .Texts("method", {is_qr ? "qr" : "cholesky"})
      .Numbers("condition", {solution.expected.Condition()})
      .Integers("iterations", {solution.iterations})
      .Flags("converged", {solution.converged});
  return table;
}

absl::StatusOr<Results> RunGlm(ProcedureCall& call) {
  ASSIGN_OR_RETURN(const Model model, ReadModel(call));
  Steps steps(call, model);
  ASSIGN_OR_RETURN(const Solution solution, Minimise(call, model, steps));
  call.ExpectRuns(1);
  ASSIGN_OR_RETURN(const Fit fit, Complete(model, solution, steps));
  WarnOfLimits(call, model, solution, fit);
  const Strings& names = model.design.names;
  const Vector errors = fit.covariance.diagonal().cwiseSqrt();
  return Results{
      CoefficientTable(names, Elements(solution.coefficients), Elements(errors),
                       model.alpha),
      SummaryTable(model, solution, fit),
      MatrixTable("covariance", fit.covariance, names, names),
      model.design.coding,
  };
}

}  // namespace
}  // namespace regression

void DeclareRegression(std::vector<ProcedureDef>& procedures) {
  procedures.push_back({
      .name = "glm",
      .options = {"response", "terms", "intercept", "family", "link", "offset",
                  "freq_weights", "var_weights", "ridge", "cov_type", "alpha",
                  "maxiter", "tol"},
      .run = regression::RunGlm,
  });
}

}  // namespace insitu::procedures
