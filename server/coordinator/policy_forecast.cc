#include "server/coordinator/policy_forecast.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "common/approvals/approval_hash.h"
#include "common/base/errors.h"
#include "common/ops/shape_rules.h"
#include "server/aggregation/ring.h"
#include "server/coordinator/stage_inputs.h"

namespace insitu {
namespace {

std::string WillRefuse(const Strings& sites, std::string_view rule) {
  return absl::StrCat(absl::StrJoin(sites, ", "), " will refuse (", rule, ")");
}

bool HasThresholds(const v1::Policy& policy) {
  return policy.mode() != "public";
}

std::string RulesOnTheData(const Disclosure& disclosure) {
  return absl::StrCat(
      "min_rows", disclosure.support || disclosure.flags ? ", min_cell" : "",
      disclosure.product ? ", width" : "", disclosure.cells ? ", cells" : "");
}

}  // namespace

Strings PolicyForecast::SitesWhere(const PlannedStage& stage,
                                   absl::Span<const ValueId> outputs,
                                   PolicyTest test) const {
  Strings sites;
  for (const auto& [site, unused] : stage.sites) {
    const auto& datasets = cluster_->sites.at(site).datasets;
    if (std::ranges::any_of(outputs, [&](ValueId output) {
          auto found =
              datasets.find(graph_.sources()[graph_.SourceOf(output)].dataset);
          return found != datasets.end() && test(found->second.policy());
        })) {
      sites.push_back(site);
    }
  }
  return sites;
}

// An empty permission is the one to release rows, which no policy names.
std::string PolicyForecast::LackOf(std::string_view permission,
                                   const PlannedStage& stage,
                                   ValueId output) const {
  const Strings sites =
      SitesWhere(stage, {output}, [&](const v1::Policy& policy) {
        return HasThresholds(policy) &&
               std::ranges::count(policy.allow(), permission) == 0;
      });
  if (sites.empty()) return "";
  return "; " + WillRefuse(sites, permission.empty() ? kShapeRule : permission);
}

std::string PolicyForecast::OfMasking(const PlannedStage& stage,
                                      ValueId output) const {
  if (!stage.secure.contains(output)) return "";
  const Node& node = graph_.ProducerOf(output);
  const size_t sites = graph_.sources()[graph_.SourceOf(output)].sites.size();
  std::string obstacle;
  if (!node.ReducesRows() || !node.disclosure ||
      node.disclosure->additive == AdditiveForm::kNone) {
    obstacle = "it is not a sum";
  } else if (sites < kFewestSites) {
    obstacle = absl::StrCat("that takes at least ", kFewestSites, " sites");
  } else {
    return absl::StrCat(
        "; masked by secure aggregation, so that only the total of ", sites,
        " sites can be read");
  }
  const Strings all =
      SitesWhere(stage, {output}, [](const v1::Policy&) { return true; });
  return absl::StrCat("; ", WillRefuse(all, kSecureAggregationRule), ", since ",
                      obstacle);
}

std::string PolicyForecast::OfOutput(const PlannedStage& stage,
                                     ValueId output) const {
  const Node& node = graph_.ProducerOf(output);
  std::string text;
  if (node.ReducesRows() && node.disclosure &&
      !SitesWhere(stage, {output}, HasThresholds).empty()) {
    text = "; must pass " + RulesOnTheData(*node.disclosure);
  }
  if (!stage.models.empty() &&
      std::ranges::any_of(graph_.ShardedAncestry({output}), [&](NodeId id) {
        return graph_.nodes()[id].model != nullptr;
      })) {
    text += LackOf(kModelsPermission, stage, output);
  }
  const std::string_view permission =
      node.disclosure ? node.disclosure->permission : "";
  if (!node.ReducesRows() || !permission.empty()) {
    text += LackOf(permission, stage, output);
  }
  return text + OfMasking(stage, output);
}

absl::StatusOr<std::string> PolicyForecast::HashOf(const PlannedStage& stage) {
  if (!literals_) {
    ASSIGN_OR_RETURN(literals_,
                     EvaluateLiteralInputs(plan_, constants_, context_.stop));
  }
  v1::RunStage request;
  *request.mutable_stage() = stage.proto;
  ASSIGN_OR_RETURN(*request.mutable_open_inputs(),
                   OpenInputsOf(plan_, stage, constants_));
  std::vector<Tensor> inputs;
  inputs.reserve(stage.inputs.size());
  for (ValueId input : stage.inputs) inputs.push_back((*literals_)[input]);
  return ApprovalHash(request, inputs);
}

Strings PolicyForecast::OfStage(const PlannedStage& stage) {
  Strings lines;
  const std::string& analyst = context_.analyst;
  Strings sites =
      SitesWhere(stage, stage.outputs, [&](const v1::Policy& policy) {
        return policy.restricted() &&
               std::ranges::count(policy.analysts(), analyst) == 0;
      });
  if (!sites.empty()) {
    lines.push_back(absl::StrCat(
        WillRefuse(sites, "analysts"), ", since ",
        analyst.empty() ? "an anonymous caller" : "`" + analyst + "`",
        " is not an allowed analyst."));
  }
  const std::string today = absl::FormatTime(
      "%Y-%m-%d", context_.clock.TimeNow(), absl::UTCTimeZone());
  sites = SitesWhere(stage, stage.outputs, [&](const v1::Policy& policy) {
    return !policy.expires().empty() && policy.expires() < today;
  });
  if (!sites.empty()) {
    lines.push_back(WillRefuse(sites, "expires") +
                    ", since the last day of use has passed.");
  }
  sites = SitesWhere(stage, stage.outputs, [](const v1::Policy& policy) {
    return policy.mode() == kApprovedMode;
  });
  if (!sites.empty()) {
    const absl::StatusOr<std::string> hash = HashOf(stage);
    lines.push_back(absl::StrCat(
        absl::StrJoin(sites, ", "), " must have approved this stage (",
        kApprovalRule, "). Its hash is ",
        hash.ok() ? *hash
                  : absl::StrCat("unknown: ", hash.status().message())));
  }
  return lines;
}

}  // namespace insitu
