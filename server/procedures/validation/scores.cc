#include "server/procedures/validation/scores.h"

#include <algorithm>
#include <limits>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "server/procedures/design/design.h"
#include "server/procedures/design/terms.h"

namespace insitu::procedures {
namespace {

// A site's error names these as it would a column with an undeclared level.
constexpr std::string_view kOutcomeCheck = "the outcome is 0 or 1";
constexpr std::string_view kScoreCheck = "the prediction is a probability";
// Rounding takes a float32 model's probabilities this far out of range.
constexpr double kRoundingSlack = 1e-6;

// Each element's position in `allowed`. Any other value fails the step.
Lazy PositionAmong(Lazy x, const std::vector<double>& allowed,
                   std::string_view check) {
  return Call("cells.find", {x, Literal(x, Tensor::Vector<double>(allowed))},
              {{"levels_of", std::string(check)}});
}

Lazy CheckedProbability(Lazy score) {
  const Lazy in_range =
      Call("less_equal", {Call("absolute", {score - 0.5}),
                          WeakScalar(score, 0.5 + kRoundingSlack)});
  // The position is zero. Adding it makes the check part of every use.
  return Call("clip", {score, WeakScalar(score, 0), WeakScalar(score, 1)}) +
         PositionAmong(in_range, {1}, kScoreCheck);
}

// Levels found in these rows might have another reference than the fit's had.
absl::Status CheckLevelsAreDeclared(const ProcedureCall& call) {
  ASSIGN_OR_RETURN(const Terms terms, ReadTerms(call));
  for (const Factor& factor : terms.factors) {
    if (!factor.is_categorical || !factor.levels.empty()) continue;
    ASSIGN_OR_RETURN(const InputColumn column,
                     call.input().Find(factor.column));
    if (column.levels == nullptr && column.kind != ColumnKind::kBool) {
      return PlanError("`", factor.label,
                       "` needs the `levels` that the model was fitted with");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> ReadCoefficients(const Option& option,
                                        const Strings& names) {
  const std::vector<std::string_view> known(names.begin(), names.end());
  RETURN_IF_ERROR(option.CheckKeys(known));
  constexpr double kLargest = std::numeric_limits<double>::max();
  std::vector<double> values;
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(values.emplace_back(),
                     option[name].Number(-kLargest, kLargest));
  }
  return Tensor::Vector<double>(values);
}

absl::Status PredictFromCoefficients(ProcedureCall& call, Scores& scores) {
  const Option options = call.options();
  Strings needed = {scores.outcome_name};
  if (options["offset"].given()) {
    ASSIGN_OR_RETURN(needed.emplace_back(),
                     call.input().NumericColumn(options["offset"]));
  }
  RETURN_IF_ERROR(CheckLevelsAreDeclared(call));
  ASSIGN_OR_RETURN(const Design design,
                   BuildDesign(call, needed, Intercept::kByOption));
  ASSIGN_OR_RETURN(const Tensor coefficients,
                   ReadCoefficients(options["coefficients"], design.names));
  Lazy eta =
      Call("matmul", {design.matrix, Literal(design.rows, coefficients)});
  if (needed.size() > 1) eta = eta + ColumnOf(design.rows, needed[1]);
  scores.rows = design.rows;
  scores.probability = CheckedProbability(1.0 / (1.0 + Call("exp", {-eta})));
  return absl::OkStatus();
}

absl::Status TakeScoreColumn(const ProcedureCall& call, Scores& scores) {
  for (const char* key : {"terms", "intercept", "offset"}) {
    const Option option = call.options()[key];
    if (option.given()) return option.Error("goes with `coefficients`");
  }
  ASSIGN_OR_RETURN(const std::string name,
                   call.input().NumericColumn(call.options()["score"]));
  scores.rows = CompleteRows(call.input().value, {name, scores.outcome_name});
  scores.probability = CheckedProbability(ColumnOf(scores.rows, name));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Scores> ReadScores(ProcedureCall& call) {
  const bool has_score = call.options()["score"].given();
  if (has_score == call.options()["coefficients"].given()) {
    return PlanError(
        "needs either `score`, a column of probabilities, or a model's `terms` "
        "and `coefficients`");
  }
  Scores scores;
  ASSIGN_OR_RETURN(scores.outcome_name,
                   call.input().NumericColumn(call.options()["outcome"]));
  RETURN_IF_ERROR(has_score ? TakeScoreColumn(call, scores)
                            : PredictFromCoefficients(call, scores));
  scores.outcome = PositionAmong(ColumnOf(scores.rows, scores.outcome_name),
                                 {0, 1}, kOutcomeCheck);
  return scores;
}

absl::Status ExplainBadScores(const Scores& scores,
                              const absl::Status& status) {
  if (!absl::IsFailedPrecondition(status)) return status;
  const Strings sites = DetailOf(status).sites;
  const std::string where =
      sites.empty() ? "" : absl::StrCat(" at ", absl::StrJoin(sites, ", "));
  if (absl::StrContains(status.message(), kOutcomeCheck)) {
    return WithDetail(DataError("the outcome `", scores.outcome_name,
                                "` holds a value other than 0 and 1", where),
                      {.sites = sites});
  }
  if (!absl::StrContains(status.message(), kScoreCheck)) return status;
  return WithDetail(
      DataError("a prediction", where,
                " is not a probability from 0 to 1. The model may give another "
                "kind of score, or be undefined for a row's values"),
      {.sites = sites});
}

}  // namespace insitu::procedures
