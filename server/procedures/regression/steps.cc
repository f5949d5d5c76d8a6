#include "server/procedures/regression/steps.h"

#include <cmath>
#include <utility>
#include <vector>

#include "common/base/errors.h"
#include "server/procedures/regression/programs.h"

namespace insitu::procedures::regression {
namespace {

std::string_view RangeOfResponse(const Model& model) {
  if (model.is_gaussian()) return "finite";
  if (model.is_gamma()) return "finite and above 0";
  return model.family.id == GlmFamily::kPoisson ? "finite and at least 0"
                                                : "from 0 to 1";
}

}  // namespace

// A step's results, by name.
class Steps::Sums {
 public:
  Sums(const NamedStep& step, StepResult result)
      : positions_(&step.positions), result_(std::move(result)) {}

  double Number(const std::string& name, double fallback = 0) const {
    const auto found = positions_->find(name);
    return found == positions_->end() ? fallback
                                      : result_.Number(found->second);
  }

  // Empty if the step has no such output.
  Matrix Square(const std::string& name) const {
    const auto found = positions_->find(name);
    if (found == positions_->end()) return {};
    return ToMatrix(result_.tensor(found->second));
  }

  Evaluation AsEvaluation() const {
    return {.information = Square("information"),
            .score = ToVector(result_.tensor(positions_->at("score"))),
            .deviance = Number("deviance"),
            .pearson = Number("pearson", Number("deviance")),
            .null_score = Number("null score"),
            .null_information = Number("null information")};
  }

 private:
  const std::map<std::string, int>* positions_;
  StepResult result_;
};

Steps::Steps(ProcedureCall& call, const Model& model)
    : call_(call), model_(model) {
  auto declare = [&](std::string name, const NamedOutputs& outputs,
                     StepRows rows = StepRows::kBehindResult) {
    NamedStep named;
    std::vector<Lazy> values;
    for (const auto& [output, value] : outputs) {
      named.positions[output] = static_cast<int>(values.size());
      values.push_back(value);
    }
    named.step = call.Declare(std::move(name), values, rows);
    return named;
  };
  const Programs programs(model);
  // Triangles do not add up, so they cannot be masked.
  const bool has_qr = !call.input().secure_aggregation;
  for (const Method method : {Method::kCholesky, Method::kQr}) {
    const bool is_qr = method == Method::kQr;
    if (is_qr ? !has_qr : has_qr && model.is_gaussian()) continue;
    const std::string_view suffix = is_qr ? " by QR" : "";
    // It also counts the rows that are dropped.
    starts_[method] = declare(absl::StrCat("start", suffix),
                              programs.Start(method), StepRows::kAuxiliary);
    iterations_[method] = declare(
        model.is_gaussian() ? "refine" : absl::StrCat("iterate", suffix),
        programs.Iteration(method));
  }
  finish_ = declare("finish", programs.Finish());
}

// The only warning that these steps can bring is of a NaN, which each caller
// handles.
absl::StatusOr<Steps::Sums> Steps::Run(
    const NamedStep& step, const std::map<std::string, Tensor>& parameters) {
  ASSIGN_OR_RETURN(StepResult result, call_.Run(step.step, parameters));
  return Sums(step, std::move(result));
}

absl::Status Steps::CheckRanges(const Sums& sums) const {
  auto check = [&](const char* role, const std::optional<std::string>& column,
                   std::string_view range) {
    if (!column || !std::isnan(sums.Number(absl::StrCat("valid ", role)))) {
      return absl::OkStatus();
    }
    return DataError("`", *column, "` must be ", range,
                     " in every row, as the ", role, " of a ",
                     model_.family.name,
                     " model; recode it, or filter the other rows out");
  };
  RETURN_IF_ERROR(check("response", model_.response, RangeOfResponse(model_)));
  RETURN_IF_ERROR(check("offset", model_.offset, "finite"));
  RETURN_IF_ERROR(
      check("freq_weights", model_.freq_weights, "finite and at least 0"));
  return check("var_weights", model_.var_weights, "finite and above 0");
}

absl::StatusOr<Start> Steps::RunStart(Method method) {
  ASSIGN_OR_RETURN(const Sums sums, Run(starts_.at(method), {}));
  RETURN_IF_ERROR(CheckRanges(sums));
  const double rows = sums.Number("valid response");
  Start start = {sums.AsEvaluation(),
                 {.input_rows = sums.Number("input rows"),
                  .rows = rows,
                  .observations = sums.Number("observations", rows),
                  .weight = sums.Number("weight", rows),
                  .response = sums.Number("response")}};
  if (rows < 1 || rows > start.totals.input_rows) {
    return DataError("no row has a value in every column of the model");
  }
  if (start.totals.weight <= 0) return DataError("every row's weight is 0");
  for (Eigen::Index j = 0; j < model_.width(); ++j) {
    if (std::isfinite(start.sums.score[j])) continue;
    return DataError("`", model_.design.names[j],
                     "` is infinite or undefined in some row; filter those "
                     "rows out");
  }
  return start;
}

absl::StatusOr<Evaluation> Steps::RunIteration(Method method,
                                               const Vector& coefficients,
                                               double null_intercept) {
  ASSIGN_OR_RETURN(const Sums sums,
                   Run(iterations_.at(method),
                       {{"coefficients", VectorTensor(coefficients)},
                        {"null_intercept", Tensor::Scalar(null_intercept)}}));
  return sums.AsEvaluation();
}

absl::StatusOr<Finish> Steps::RunFinish(const Vector& coefficients,
                                        double null_intercept, double scale,
                                        const Matrix& bread) {
  ASSIGN_OR_RETURN(
      const Sums sums,
      Run(finish_, {{"coefficients", VectorTensor(coefficients)},
                    {"null_intercept", Tensor::Scalar(null_intercept)},
                    {"scale", Tensor::Scalar(scale)},
                    {"bread", MatrixTensor(bread)}}));
  return Finish{.deviance = sums.Number("deviance"),
                .null_deviance = sums.Number("null deviance"),
                .pearson = sums.Number("pearson"),
                .log_likelihood = sums.Number("likelihood"),
                .robust_covariance = sums.Square("covariance")};
}

}  // namespace insitu::procedures::regression
