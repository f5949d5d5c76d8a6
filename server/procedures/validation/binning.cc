#include "server/procedures/validation/binning.h"

#include <cmath>

#include "common/base/errors.h"
#include "common/ops/op_def.h"

namespace insitu::procedures {
namespace {

constexpr int64_t kMaxScoreBins = 100'000;
// Above every probability. Bins that are not in use start and end here.
constexpr double kSpareEdge = 2;

std::string NameOfBins(BinUse use, int64_t bins) {
  return absl::StrCat(use == BinUse::kRanking ? "ranking" : "calibration",
                      " in ", bins, " bins");
}

std::string EdgesParameter(BinUse use, int64_t bins) {
  return absl::StrCat("edges for ", NameOfBins(use, bins));
}

std::vector<Lazy> CellsByScore(const Scores& scores, BinUse use, int64_t bins) {
  const bool has_sums = use == BinUse::kCalibration;
  const Lazy p = scores.probability;
  const Lazy edges =
      p.recording->Parameter(EdgesParameter(use, bins), {bins + 1});
  const Lazy bin = Call("cells.bin", {p, edges},
                        {{"right", has_sums}, {"closed_ends", true}});
  const Lazy cell = bin * 2.0 + scores.outcome;
  const Attributes cells = {{"cells", 2 * bins}};
  if (!has_sums) return CallWithOutputs(3, "cells.count", {cell}, cells);
  const Lazy ones = Call("full_like", {p, WeakScalar(p, 1)});
  return CallWithOutputs(4, "cells.sum",
                         {cell, Call("column_stack", {ones, p})}, cells);
}

}  // namespace

absl::StatusOr<Binning> Binning::Declare(ProcedureCall& call,
                                         const Scores& scores, BinUse use,
                                         const std::string& option,
                                         Ints choices) {
  if (const Option given = call.options()[option]; given.given()) {
    choices.clear();
    ASSIGN_OR_RETURN(choices.emplace_back(), given.Integer(1, kMaxScoreBins));
  }
  Binning binning;
  binning.call_ = &call;
  binning.use_ = use;
  binning.option_ = option;
  for (const int64_t bins : choices) {
    binning.choices_.push_back(
        {bins,
         call.Declare(NameOfBins(use, bins), CellsByScore(scores, use, bins),
                      StepRows::kAuxiliary)});
  }
  return binning;
}

absl::StatusOr<std::vector<ScoreBin>> Binning::Count(double most,
                                                     EdgeRule edge_at) const {
  absl::StatusOr<std::vector<ScoreBin>> counted;
  for (const Choice& choice : choices_) {
    if (static_cast<double>(choice.bins) > most &&
        &choice != &choices_.back()) {
      continue;
    }
    counted = CountWith(choice, edge_at);
    if (DetailOf(counted.status()).rule != kCellsRule) return counted;
  }
  return WithPrefix(counted.status(),
                    absl::StrCat("`", option_, "` must be lower than ",
                                 choices_.back().bins));
}

absl::StatusOr<std::vector<ScoreBin>> Binning::CountWith(
    const Choice& choice, EdgeRule edge_at) const {
  std::vector<double> edges = {0};
  std::vector<ScoreBin> bins = {{.from = 0, .to = 1}};
  for (int64_t i = 1; i < choice.bins; ++i) {
    const double edge =
        edge_at(static_cast<double>(i), static_cast<double>(choice.bins));
    if (std::isnan(edge) || edge <= edges.back() || edge >= 1) continue;
    edges.push_back(edge);
    bins.back().to = edge;
    bins.push_back({.from = edge, .to = 1});
  }
  edges.resize(choice.bins + 1, kSpareEdge);
  ASSIGN_OR_RETURN(const StepResult result,
                   call_->Run(choice.step, {{EdgesParameter(use_, choice.bins),
                                             Tensor::Vector<double>(edges)}}));
  const bool has_sums = use_ == BinUse::kCalibration;
  const int first = has_sums ? 1 : 0;
  for (size_t i = 0; i < 2 * bins.size(); ++i) {
    ScoreCell& cell = i % 2 == 0 ? bins[i / 2].others : bins[i / 2].events;
    cell.low = result.tensor(first).data<int64_t>()[i];
    cell.high = result.tensor(first + 1).data<int64_t>()[i];
    cell.partial = result.tensor(first + 2).data<bool>()[i];
    if (!has_sums) continue;
    cell.released = result.tensor(0).data<double>()[2 * i];
    cell.sum = result.tensor(0).data<double>()[2 * i + 1];
  }
  // They speak of rows marked `partial`, which only the calibration has.
  for (const std::string& warning : result.warnings) {
    if (has_sums) call_->Warn(warning);
  }
  return bins;
}

}  // namespace insitu::procedures
