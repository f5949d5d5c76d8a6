// The procedure `validate`: how well probabilities predict a binary outcome.
#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "common/base/errors.h"
#include "server/procedures/catalogue.h"
#include "server/procedures/inference.h"
#include "server/procedures/validation/binning.h"
#include "server/procedures/validation/discrimination.h"
#include "server/procedures/validation/scores.h"

namespace insitu::procedures {
namespace {

// As many as a group sum may have groups.
constexpr double kMostRowsRankedExactly = 1'000'000;
// Probabilities are kept this far from 0 and 1 where their log odds are taken.
constexpr double kLeastProbability = 1e-9;

struct ScoreTotals {
  double rows = 0;
  double events = 0;
  double expected = 0;
  double brier = 0;
  // Of the predictions' log odds.
  double centre = 0;
  double spread = 0;
};

// A refusal calls each sum by the name that it gets here.
Step DeclareScoreTotals(ProcedureCall& call, const Scores& scores) {
  const Lazy p = scores.probability;
  const Lazy inside = Call("clip", {p, WeakScalar(p, kLeastProbability),
                                    WeakScalar(p, 1 - kLeastProbability)});
  const Lazy log_odds = Call("log", {inside / (1.0 - inside)});
  const std::vector<std::pair<std::string, Lazy>> addends = {
      {scores.outcome_name, scores.outcome},
      {"prediction", p},
      {"squared error", Call("square", {p - scores.outcome})},
      {"log odds", log_odds},
      {"squared log odds", Call("square", {log_odds})}};
  std::vector<Lazy> outputs = {Call("table.count", {scores.rows})};
  for (const auto& [name, values] : addends) {
    outputs.push_back(
        SumOverRows(ColumnOf(WithColumn(scores.rows, name, values), name)));
  }
  return call.Declare("totals", outputs);
}

absl::StatusOr<ScoreTotals> ReadScoreTotals(const StepResult& sums,
                                            const Scores& scores) {
  const double rows = sums.Number(0);
  if (rows == 0) return DataError("no row has a prediction and an outcome");
  const double events = sums.Number(1);
  if (std::isnan(events) || events <= 0 || events >= rows) {
    return DataError("the outcome `", scores.outcome_name,
                     "` is the same in every row, so there is nothing to tell "
                     "apart");
  }
  const double centre = sums.Number(4) / rows;
  return ScoreTotals{.rows = rows,
                     .events = events,
                     .expected = sums.Number(2),
                     .brier = sums.Number(3) / rows,
                     .centre = centre,
                     .spread = std::sqrt(std::max(
                         0.0, sums.Number(5) / rows - centre * centre))};
}

bool WithholdsNothing(const Input& input) {
  return std::ranges::all_of(input.sites, &SitePolicy::is_public);
}

// It sends every distinct prediction, so only sites that hide nothing get it.
std::optional<Step> DeclareExactRanking(ProcedureCall& call,
                                        const Scores& scores) {
  if (call.options()["bins"].given() || call.input().secure_aggregation ||
      !WithholdsNothing(call.input())) {
    return std::nullopt;
  }
  const Lazy table =
      WithColumn(WithColumn(scores.rows, "prediction", scores.probability),
                 "outcome", scores.outcome);
  return call.Declare("exact ranking",
                      {Call("table.group_sum", {table},
                            {{"keys", Strings{"prediction"}},
                             {"columns", Strings{"outcome"}}})},
                      StepRows::kAuxiliary);
}

void AppendCount(double low, double high, CountsByScore& counts) {
  counts.low.push_back(low);
  counts.high.push_back(high);
}

absl::StatusOr<RankedCounts> RankExactly(ProcedureCall& call, Step step) {
  ASSIGN_OR_RETURN(const StepResult result, call.Run(step));
  const Table& groups = result.table(0);
  ASSIGN_OR_RETURN(const Tensor keys, groups.columns[0].values.Contiguous());
  ASSIGN_OR_RETURN(const Tensor sums, groups.columns[1].values.Contiguous());
  ASSIGN_OR_RETURN(const Tensor rows, groups.columns[2].values.Contiguous());
  RankedCounts counts = {.bins_are_ties = true};
  for (int64_t i = keys.size() - 1; i >= 0; --i) {
    const double events = sums.data<double>()[i];
    const double others = static_cast<double>(rows.data<int64_t>()[i]) - events;
    counts.thresholds.push_back(keys.data<double>()[i]);
    AppendCount(events, events, counts.events);
    AppendCount(others, others, counts.others);
  }
  return counts;
}

// More bins leave fewer pairs of rows unranked, and more cells withheld.
double MostUsefulBins(const Input& input, double rows) {
  double rows_per_bin = 0;
  for (const SitePolicy& site : input.sites) {
    if (!site.is_public) rows_per_bin += 2 * static_cast<double>(site.min_cell);
  }
  return rows_per_bin > 0 ? rows / rows_per_bin : rows;
}

// The bins hold about equally many rows if the log odds are normal.
absl::StatusOr<RankedCounts> RankInBins(const Input& input,
                                        const Binning& binning,
                                        const ScoreTotals& totals) {
  ASSIGN_OR_RETURN(
      const std::vector<ScoreBin> bins,
      binning.Count(MostUsefulBins(input, totals.rows), [&](double position,
                                                            double count) {
        const double z = NormalQuantile(position / count);
        return 1 / (1 + std::exp(-totals.centre - totals.spread * z));
      }));
  RankedCounts counts;
  for (auto bin = bins.rbegin(); bin != bins.rend(); ++bin) {
    counts.thresholds.push_back(bin->from);
    AppendCount(static_cast<double>(bin->events.low),
                static_cast<double>(bin->events.high), counts.events);
    AppendCount(static_cast<double>(bin->others.low),
                static_cast<double>(bin->others.high), counts.others);
  }
  return counts;
}

double ShareOfEvents(int64_t events, int64_t others) {
  return static_cast<double>(events) / static_cast<double>(events + others);
}

// The sum of all predictions, less those of the bins, is that of the withheld
// rows. While they are too few for a cell, the smallest bin's sum joins them.
void CoverWithheldRows(const Input& input, double rows,
                       std::vector<ScoreBin>& bins) {
  int64_t min_cell = 0;
  for (const SitePolicy& site : input.sites) {
    if (!site.is_public) min_cell = std::max(min_cell, site.min_cell);
  }
  auto released = [](const ScoreBin* bin) {
    return bin->others.released + bin->events.released;
  };
  double hidden = rows;
  bool is_partial = false;
  std::vector<ScoreBin*> covers;
  for (ScoreBin& bin : bins) {
    hidden -= released(&bin);
    is_partial = is_partial || bin.others.partial || bin.events.partial;
    if (bin.others.sum + bin.events.sum > 0) covers.push_back(&bin);
  }
  if (!is_partial) return;
  std::ranges::stable_sort(covers, {}, released);
  for (ScoreBin* cover : covers) {
    if (hidden >= static_cast<double>(min_cell)) return;
    hidden += released(cover);
    cover->others.released = cover->events.released = 0;
    cover->others.sum = cover->events.sum = 0;
  }
}

// Empty bins have no row.
ResultTable CalibrationTable(const std::vector<ScoreBin>& bins) {
  constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();
  std::vector<double> from;
  std::vector<double> to;
  std::vector<double> predicted;
  std::vector<double> observed;
  std::vector<double> least;
  std::vector<double> most;
  Ints count_low;
  Ints count_high;
  std::vector<bool> partial;
  for (const auto& [lower, upper, others, events] : bins) {
    if (others.high + events.high == 0) continue;
    from.push_back(lower);
    to.push_back(upper);
    const double released = others.released + events.released;
    predicted.push_back(released > 0 ? (others.sum + events.sum) / released
                                     : kUnknown);
    least.push_back(others.high == 0 ? 1
                                     : ShareOfEvents(events.low, others.high));
    most.push_back(events.high == 0 ? 0
                                    : ShareOfEvents(events.high, others.low));
    observed.push_back(least.back() == most.back() ? most.back() : kUnknown);
    count_low.push_back(others.low + events.low);
    count_high.push_back(others.high + events.high);
    partial.push_back(others.partial || events.partial);
  }
  ResultTable table("calibration");
  table.Numbers("from", from)
      .Numbers("to", to)
      .Numbers("predicted", predicted)
      .Numbers("observed", observed)
      .Numbers("observed_low", least)
      .Numbers("observed_high", most)
      .Integers("count_low", count_low)
      .Integers("count_high", count_high)
      .Flags("partial", partial);
  return table;
}

ResultTable ValidationSummary(const ScoreTotals& totals, double input_rows,
                              const RankedCounts& counts,
                              const Discrimination& ranking) {
  auto whole = [](double count) { return Ints{std::llround(count)}; };
  ResultTable table("summary");
  table.Integers("nobs", whole(totals.rows))
      .Integers("dropped", whole(input_rows - totals.rows))
      .Integers("events", whole(totals.events))
      .Numbers("expected", {totals.expected})
      .Numbers("brier", {totals.brier})
      .Numbers("auc", {ranking.auc})
      .Numbers("auc_low", {ranking.auc_low})
      .Numbers("auc_high", {ranking.auc_high})
      .Numbers("auc_std_error", {ranking.auc_std_error})
      .Flags("exact", {counts.bins_are_ties});
  return table;
}

absl::StatusOr<Results> Validate(ProcedureCall& call) {
  ASSIGN_OR_RETURN(const Scores scores, ReadScores(call));
  const Step totals_step = DeclareScoreTotals(call, scores);
  const std::optional<Step> exact = DeclareExactRanking(call, scores);
  const bool is_open = WithholdsNothing(call.input());
  ASSIGN_OR_RETURN(const Binning ranking_bins,
                   Binning::Declare(call, scores, BinUse::kRanking, "bins",
                                    is_open ? Ints{10'000}
                                            : Ints{1000, 200, 50, 25, 10, 4}));
  ASSIGN_OR_RETURN(
      const Binning calibration_bins,
      Binning::Declare(call, scores, BinUse::kCalibration, "calibration_bins",
                       is_open ? Ints{10} : Ints{10, 5, 2}));
  // Apart from the totals, since the result does not rest on all these rows.
  const Step input_step =
      call.Declare("input rows", {Call("table.count", {call.input().value})},
                   StepRows::kAuxiliary);
  call.ExpectRuns(4);

  const absl::StatusOr<StepResult> sums = call.Run(totals_step);
  RETURN_IF_ERROR(ExplainBadScores(scores, sums.status()));
  ASSIGN_OR_RETURN(const ScoreTotals totals, ReadScoreTotals(*sums, scores));

  ASSIGN_OR_RETURN(RankedCounts counts,
                   exact && totals.rows <= kMostRowsRankedExactly
                       ? RankExactly(call, *exact)
                       : RankInBins(call.input(), ranking_bins, totals));
  counts.events.total = totals.events;
  counts.others.total = totals.rows - totals.events;
  ASSIGN_OR_RETURN(Discrimination ranking, Discriminate(counts));

  // To the last bit, these are the edges of np.linspace(0, 1, count + 1).
  ASSIGN_OR_RETURN(
      std::vector<ScoreBin> bins,
      calibration_bins.Count(totals.rows, [](double position, double count) {
        return position * (1 / count);
      }));
  CoverWithheldRows(call.input(), totals.rows, bins);
  ASSIGN_OR_RETURN(const StepResult input, call.Run(input_step));
  return Results{ValidationSummary(totals, input.Number(0), counts, ranking),
                 CalibrationTable(bins), std::move(ranking.curve)};
}

}  // namespace

void DeclareValidation(std::vector<ProcedureDef>& procedures) {
  procedures.push_back(
      {.name = "validate",
       .options = {"outcome", "score", "terms", "intercept", "coefficients",
                   "offset", "bins", "calibration_bins"},
       .run = Validate});
}

}  // namespace insitu::procedures
