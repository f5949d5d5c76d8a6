#include "server/coordinator/status/job_reports.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "absl/log/log.h"
#include "absl/strings/str_join.h"
#include "common/approvals/approval_hash.h"
#include "common/base/errors.h"
#include "common/ops/op_def.h"
#include "common/ops/shape_rules.h"

namespace insitu {
namespace {

// A site could name any rule, and each would be kept for ever.
std::string RuleLabel(const std::string& rule) {
  constexpr auto kRules = std::to_array<std::string_view>(
      {kShapeRule, kMinRowsRule, kMinCellRule, kWidthRule, kCellsRule,
       kApprovalRule, "analysts", "expires", kSecureAggregationRule,
       kExtremesPermission, kQuantilesPermission, kEventTimesPermission,
       kModelsPermission});
  return std::ranges::count(kRules, rule) > 0 ? rule : "other";
}

}  // namespace

void JobReports::JobEnded(const JobRecord::Heading& job,
                          const std::string& state, const absl::Status& outcome,
                          const v1::RunReport& report,
                          absl::Span<const JobRecord::Refusal> refusals) const {
  const absl::Duration time = absl::Now() - job.submitted;
  jobs_.Add(outcome, time);
  rounds_.Add({}, report.rounds());
  for (const v1::SiteReport& site : report.sites()) {
    released_.Add({{"site", site.name()}},
                  static_cast<double>(site.bytes_released()));
  }
  for (const JobRecord::Refusal& refusal : refusals) {
    refusals_.Add({{"site", refusal.site}, {"rule", RuleLabel(refusal.rule)}});
  }
  const ErrorDetail detail = DetailOf(outcome);
  const LogFields of_job = FieldsOfJob(job);
  const LogFields fields = {{"procedure", job.procedure},
                            {"line", job.line},
                            {"seconds", time},
                            {"rounds", int64_t{report.rounds()}},
                            {"sites", absl::StrJoin(detail.sites, ",")},
                            {"rule", detail.rule},
                            {"error", std::string(outcome.message())}};
  LOG(LEVEL(SeverityOf(outcome))) << "job " << state;
}

}  // namespace insitu
