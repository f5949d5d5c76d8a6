#include "server/coordinator/numerics_watch.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "common/ops/numerics_ops.h"
#include "common/program/diagnostics.h"
#include "server/coordinator/numerics_plan.h"

namespace insitu {
namespace {

constexpr std::string_view kNumericsRule = "check_numerics";

NonFinite NonFiniteAmong(absl::Span<const ValueId> ids,
                         absl::Span<const Tensor> values) {
  NonFinite all;
  for (ValueId id : ids) {
    const NonFinite found = NonFiniteIn(values[id]);
    all = {all.nan || found.nan, all.infinity || found.infinity};
  }
  return all;
}

}  // namespace

NumericsWatch::NumericsWatch(const Plan& plan, const v1::Program& program,
                             v1::RunReport& report)
    : graph_(plan.program.graph),
      program_(program),
      report_(report),
      // The plan after one that only counts computes all of that again.
      is_on_(program.check_numerics() && !plan.program.only_counts) {
  if (is_on_) report_.set_checked_numerics(true);
}

absl::Status NumericsWatch::CheckLocal(const Node& node,
                                       absl::Span<const Tensor> values) const {
  if (!is_on_) return absl::OkStatus();
  NonFinite all;
  for (const CheckOperands& check : OutputsToCheck(graph_, node)) {
    std::vector<Tensor> tensors;
    tensors.reserve(check.values.size());
    for (ValueId value : check.values) tensors.push_back(values[value]);
    ASSIGN_OR_RETURN(const NonFinite found,
                     NonFiniteProduced(tensors, check.elementwise));
    all.nan |= found.nan && !node.op->gives_missing;
    all.infinity |= found.infinity;
  }
  if (!all.nan && !all.infinity) return absl::OkStatus();
  return Produced(node, all.nan, "in the coordinator");
}

void NumericsWatch::NotePart(const std::string& site, ValueId value,
                             absl::Span<const Tensor> part) {
  if (!is_on_ || !graph_.ProducerOf(value).ReducesRows()) return;
  if (graph_.ProducerOf(value).op != &NumericsCheckOp()) {
    NonFinite& all = parts_[value][site];
    for (const Tensor& tensor : part) {
      const NonFinite found = NonFiniteIn(tensor);
      all = {all.nan || found.nan, all.infinity || found.infinity};
    }
  } else if (part[0].dtype() == DType::kBool) {  // Or else it is masked.
    for (int flag = 0; flag < kNumericsFlagCount; ++flag) {
      if (part[0].data<bool>()[flag]) sites_[{value, flag}].insert(site);
    }
  }
}

NumericsWatch::Finding NumericsWatch::Find(
    const WatchedNode& watched, int flag,
    absl::Span<const Tensor> values) const {
  Finding finding;
  for (ValueId check : watched.flags) {
    finding.is_set |= values[check].data<bool>()[flag];
    if (auto found = sites_.find({check, flag}); found != sites_.end()) {
      finding.sites.insert(found->second.begin(), found->second.end());
    }
  }
  return finding;
}

std::string NumericsWatch::PlaceOf(const Round& round, const Node& node,
                                   const Finding& finding) const {
  if (!finding.sites.empty()) return "at " + absl::StrJoin(finding.sites, ", ");
  const int source = graph_.row_sets()[node.row_set].source;
  for (const PlannedPass& pass : round.passes) {
    if (graph_.SourceOf(pass.stage.outputs[0]) != source) continue;
    return pass.placement.on_pool ? "on the pool" : "in the coordinator";
  }
  return "at a site that secure aggregation hides";
}

absl::Status NumericsWatch::CheckRows(const Round& round,
                                      const WatchedNode& watched,
                                      absl::Span<const Tensor> values) const {
  const Node& node = graph_.nodes()[watched.node];
  for (const int flag : {kFoundNan, kFoundInfinity}) {
    const Finding finding = Find(watched, flag, values);
    if (!finding.is_set) continue;
    return Produced(node, flag == kFoundNan, PlaceOf(round, node, finding),
                    finding.sites);
  }
  return absl::OkStatus();
}

absl::Status NumericsWatch::CheckReduction(const Round& round,
                                           const WatchedNode& watched,
                                           absl::Span<const Tensor> values) {
  const Node& node = graph_.nodes()[watched.node];
  NonFinite result = NonFiniteAmong(node.outputs, values);
  result.nan &= !node.op->gives_missing;
  Finding missing = Find(watched, kFoundNan, values);
  // A sum that skips missing cells still gives NaN for opposite infinities.
  if (node.disclosure && node.disclosure->skips_nan &&
      Find(watched, kFoundInfinity, values).is_set) {
    missing = {};
  }
  if (result.nan && missing.is_set &&
      !std::exchange(has_warned_of_missing_, true)) {
    Warn(node, absl::StrCat("its NaN comes from missing cells ",
                            PlaceOf(round, node, missing),
                            ", or from a NaN among the constants",
                            has_warned_of_unchecked_
                                ? " or in a column that was left unchecked"
                                : ". No instruction was found to produce one"));
  }
  if (Find(watched, kLeftUnchecked, values).is_set) return absl::OkStatus();
  std::vector<ValueId> whole = node.inputs;
  std::erase_if(whole, [&](ValueId input) {
    return graph_.PlacementOf(input) == Placement::kSharded;
  });
  const NonFinite given = NonFiniteAmong(whole, values);
  const bool is_nan = result.nan && !given.nan && !missing.is_set;
  if (!is_nan && (!result.infinity || given.infinity ||
                  Find(watched, kFoundInfinity, values).is_set)) {
    return absl::OkStatus();
  }
  Finding culprits;
  for (const auto& [site, held] : parts_[node.outputs[0]]) {
    if (is_nan ? held.nan : held.infinity) culprits.sites.insert(site);
  }
  std::string place = PlaceOf(round, node, culprits);
  if (culprits.sites.empty() && graph_.MovableRowsOf(node.row_set) == nullptr) {
    const bool is_masked =
        std::ranges::any_of(round.stages, [&](const PlannedStage& stage) {
          return stage.secure.contains(node.outputs[0]);
        });
    place = absl::StrCat(is_masked ? place + ", or " : "",
                         "in the total of the sites' parts");
  }
  return Produced(node, is_nan, place, culprits.sites);
}

absl::Status NumericsWatch::CheckRound(const Round& round,
                                       absl::Span<const Tensor> values) {
  for (const WatchedNode& watched : round.watched) {
    const Node& node = graph_.nodes()[watched.node];
    RETURN_IF_ERROR(node.ReducesRows() ? CheckReduction(round, watched, values)
                                       : CheckRows(round, watched, values));
    const Finding unchecked = Find(watched, kLeftUnchecked, values);
    if (!unchecked.is_set || has_warned_of_unchecked_) continue;
    // Only a result that is not finite leaves a question open.
    const NonFinite result = node.ReducesRows()
                                 ? NonFiniteAmong(node.outputs, values)
                                 : NonFinite{.infinity = true};
    if (!result.infinity && (!result.nan || node.op->gives_missing)) continue;
    has_warned_of_unchecked_ = true;
    Warn(node, absl::StrCat("a column was left unchecked ",
                            PlaceOf(round, node, unchecked),
                            ", since too few rows stand behind it (min_cell). "
                            "Later instructions may have such columns too"));
  }
  return absl::OkStatus();
}

absl::Status NumericsWatch::Produced(const Node& node, bool is_nan,
                                     const std::string& place,
                                     const std::set<std::string>& sites) const {
  const bool is_own_op =
      node.origin != kNone &&
      program_.instructions(node.origin).op().name() == node.op->name;
  const absl::Status error = DataError(
      is_own_op ? "" : absl::StrCat("its `", node.op->name, "` "), "produced ",
      is_nan ? "a NaN " : "an infinity ", place, " (", kNumericsRule, ")");
  return AtUsersLine(program_,
                     WithDetail(error, {.rule = std::string(kNumericsRule),
                                        .sites = {sites.begin(), sites.end()},
                                        .instruction = node.origin}));
}

void NumericsWatch::Warn(const Node& node, const std::string& text) {
  const absl::Status warning = WithDetail(
      DataError(text, " (", kNumericsRule, ")."), {.instruction = node.origin});
  report_.add_warnings(AtUsersLine(program_, warning).message());
}

}  // namespace insitu
