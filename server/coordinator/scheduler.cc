#include "server/coordinator/scheduler.h"

#include <algorithm>

#include "common/base/errors.h"
#include "common/program/diagnostics.h"
#include "server/coordinator/plan_runner.h"

namespace insitu {
namespace {

constexpr size_t kPlanCacheBytes = 64 << 20;
constexpr absl::Duration kRefreshTimeout = absl::Seconds(30);
constexpr int kMaxStarts = 3;

// A plan keeps its models' files alive, even once their session has ended.
size_t BytesHeldBy(const Plan& plan, const Constants& constants) {
  size_t bytes = (plan.program.graph.nodes().size() + plan.stage_instructions) *
                 kBytesPerNode;
  for (const ModelRef& model : constants.models)
    bytes += model->Bytes().value_or(Tensor()).size();
  return bytes;
}

}  // namespace

Scheduler::Scheduler(OpLibrary library)
    : library_(std::move(library)), plans_(kPlanCacheBytes) {}

absl::StatusOr<std::shared_ptr<const Plan>> Scheduler::PlanFor(
    const v1::Program& program, const Constants& constants,
    const JobContext& context, Wanted wanted, bool* was_cached) {
  const std::string program_key = ProgramKey(program, constants);
  const absl::Time give_up = std::min(
      context.clock.TimeNow() + context.site_wait, context.stop.deadline());
  bool refreshed = false;
  while (true) {
    RETURN_IF_ERROR(context.check_analyst());
    const std::shared_ptr<const ClusterSnapshot> cluster =
        context.cluster.Snapshot();
    // A plan holds its analyst's models, and a hit would tell of another's
    // work.
    std::string key = absl::StrCat(cluster->generation, ":", wanted, ":",
                                   context.analyst.size(), ":", context.analyst,
                                   program.secure_aggregation(), program_key);
    std::shared_ptr<const Plan> plan = plans_.Find(key);
    if (was_cached != nullptr) *was_cached = plan != nullptr;
    if (plan != nullptr) return plan;

    absl::StatusOr<Plan> made = MakePlan(
        program, constants, *cluster, wanted,
        {library_.lower, context.models ? context.models : library_.make_model},
        &context.stop);
    if (made.ok()) {
      plan = std::make_shared<const Plan>(*std::move(made));
      if (!plan->program.depends_on_constants)
        plans_.Insert(std::move(key), plan, BytesHeldBy(*plan, constants));
      return plan;
    }
    const ErrorDetail detail = DetailOf(made.status());
    const absl::Time now = context.clock.TimeNow();
    if (!refreshed && !detail.sites.empty() &&
        !absl::IsUnavailable(made.status())) {
      refreshed = true;
      context.cluster.Refresh(detail.sites, std::min(now + kRefreshTimeout,
                                                     context.stop.deadline()));
    } else if (!absl::IsUnavailable(made.status())) {
      return AtUsersLine(program, made.status());
    } else if (context.stop.cancelled()) {
      return context.stop.Check();
    } else if (now >= give_up) {
      return WithPrefix(OfflineError(context.cluster, detail.sites),
                        LocationText(program, detail.instruction));
    } else {
      context.clock.SleepUntil(std::min(now + kPollInterval, give_up));
    }
  }
}

absl::StatusOr<std::vector<Value>> Scheduler::Run(const v1::Program& program,
                                                  const Constants& constants,
                                                  const JobContext& context,
                                                  v1::RunReport& report) {
  // Each start is a job of its own to the sites, which ignore one that ended.
  JobContext attempt = context;
  for (int start = 0;; ++start) {
    attempt.job = context.job * kMaxStarts + start;
    bool was_cached = false;
    ASSIGN_OR_RETURN(
        const std::shared_ptr<const Plan> plan,
        PlanFor(program, constants, attempt, Wanted::kResults, &was_cached));
    report.set_plan_was_cached(was_cached);
    auto results = RunPlan(*plan, program, constants, attempt, report);
    if (!absl::IsAborted(results.status()) || start + 1 == kMaxStarts) {
      return results;
    }
    // The rounds and bytes did happen; the rest was about the old file.
    report.clear_warnings();
    report.clear_total_rows();
    for (v1::SiteReport& site : *report.mutable_sites()) site.clear_rows();
  }
}

}  // namespace insitu
