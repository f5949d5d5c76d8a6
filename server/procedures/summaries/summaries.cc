// The procedures cov, corr and quantile.
#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "common/ops/op_def.h"
#include "server/procedures/catalogue.h"
#include "server/procedures/summaries/covariance.h"
#include "server/procedures/summaries/describe.h"
#include "server/procedures/summaries/quantile_search.h"

namespace insitu::procedures {
namespace {

Matrix CorrelationsOf(ProcedureCall& call, const Matrix& products,
                      const Strings& names) {
  const Vector lengths = products.diagonal().cwiseSqrt();
  Matrix correlations = products;
  for (Eigen::Index i = 0; i < lengths.size(); ++i) {
    for (Eigen::Index j = 0; j < lengths.size(); ++j) {
      correlations(i, j) =
          std::clamp(products(i, j) / (lengths[i] * lengths[j]), -1.0, 1.0);
    }
    if (lengths[i] > 0) {
      correlations(i, i) = 1;
    } else {
      call.Warn(absl::StrCat("`", names[i],
                             "` is constant, so it has no correlations."));
    }
  }
  return correlations;
}

template <bool kCorrelate>
absl::StatusOr<Results> RunCovariance(ProcedureCall& call) {
  ASSIGN_OR_RETURN(const int64_t ddof, call.options()["ddof"].Integer(0, 1, 1));
  ASSIGN_OR_RETURN(const NumericInput input,
                   ReadNumericInput(call, kMaxScatterColumns));
  const Step step = DeclareScatter(call, input);
  call.ExpectRuns(1);
  ASSIGN_OR_RETURN(const Scatter scatter, RunScatter(call, step, input.names));
  const Matrix covariance =
      scatter.products / static_cast<double>(scatter.rows - ddof);
  const Vector deviations = covariance.diagonal().cwiseSqrt();
  return Results{MatrixTable(kCorrelate ? "correlation" : "covariance",
                             kCorrelate ? CorrelationsOf(call, scatter.products,
                                                         input.names)
                                        : covariance,
                             input.names, input.names),
                 ResultTable("columns")
                     .Texts("", input.names)
                     .Numbers("mean", Elements(scatter.mean))
                     .Numbers("std", Elements(deviations)),
                 ResultTable("summary").Integers("rows", {scatter.rows})};
}

absl::StatusOr<std::vector<double>> ReadProbabilities(
    const ProcedureCall& call) {
  const Option option = call.options()["q"];
  if (!option.given()) return std::vector<double>{0.25, 0.5, 0.75};
  std::vector<double> probabilities;
  for (const Option& item : option.Items()) {
    ASSIGN_OR_RETURN(probabilities.emplace_back(), item.Number(0, 1));
  }
  if (probabilities.empty()) return option.Error("is empty");
  const Strings sites = call.input().SitesWithout(kExtremesPermission);
  const auto [lowest, highest] = std::ranges::minmax(probabilities);
  if (sites.empty() || (lowest > 0 && highest < 1)) return probabilities;
  return WithDetail(
      absl::PermissionDeniedError(absl::StrCat(
          "the quantiles 0 and 1 are a column's extremes, which need a "
          "permission (extremes) at ",
          absl::StrJoin(sites, ", "),
          ". Ask for it in `allow`, or choose a `q` between them.")),
      {.rule = std::string(kExtremesPermission), .sites = sites});
}

// Each column without its missing cells, so that min_rows counts its values.
std::vector<Lazy> PresentValues(const Input& given, const NumericInput& input) {
  std::vector<Lazy> columns;
  for (int64_t i = 0; i < input.width(); ++i) {
    const Lazy values =
        given.is_table
            ? Call("squeeze", {MatrixOf(given.value, {input.names[i]})},
                   {{"axis", Ints{1}}})
            : Call("take",
                   {input.matrix, Literal(input.matrix, Tensor::Scalar(i))},
                   {{"axis", int64_t{1}}});
    columns.push_back(AsColumn(Call("compress", {values, IsPresent(values)})));
  }
  return columns;
}

absl::StatusOr<Results> RunQuantile(ProcedureCall& call) {
  constexpr int64_t kMaxColumns = 1024;
  ASSIGN_OR_RETURN(const std::vector<double> probabilities,
                   ReadProbabilities(call));
  ASSIGN_OR_RETURN(std::string method,
                   call.options()["method"].Choice(
                       {"linear", "lower", "higher", "nearest", "midpoint"}));
  ASSIGN_OR_RETURN(const NumericInput input,
                   ReadNumericInput(call, kMaxColumns));
  ASSIGN_OR_RETURN(
      const QuantileSearch search,
      QuantileSearch::Declare(call, PresentValues(call.input(), input), 1,
                              probabilities, std::move(method)));
  ASSIGN_OR_RETURN(const std::vector<ColumnQuantiles> found,
                   search.Run(call, std::vector<bool>(input.width(), true)));
  ResultTable quantiles("quantiles");
  quantiles.Numbers("", probabilities);
  Ints counts;
  for (int64_t i = 0; i < input.width(); ++i) {
    quantiles.Numbers(input.names[i], found[i].values);
    counts.push_back(found[i].count);
  }
  return Results{
      quantiles,
      ResultTable("columns").Texts("", input.names).Integers("count", counts)};
}

}  // namespace

void DeclareSummaries(std::vector<ProcedureDef>& procedures) {
  procedures.push_back({.name = "describe",
                        .options = {"by", "categorical", "columns"},
                        .run = RunDescribe});
  procedures.push_back({.name = "cov",
                        .options = {"columns", "ddof"},
                        .run = RunCovariance<false>,
                        .takes_matrix = true});
  procedures.push_back({.name = "corr",
                        .options = {"columns"},
                        .run = RunCovariance<true>,
                        .takes_matrix = true});
  procedures.push_back({.name = "quantile",
                        .options = {"columns", "method", "q"},
                        .run = RunQuantile,
                        .takes_matrix = true});
}

}  // namespace insitu::procedures
