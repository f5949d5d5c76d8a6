#include "server/coordinator/scheduler.h"

#include <algorithm>

#include "common/base/errors.h"
#include "common/program/diagnostics.h"
#include "server/coordinator/manifest.h"
#include "server/coordinator/plan_runner.h"
#include "server/coordinator/pool/pool.h"
#include "server/coordinator/run_report.h"
#include "server/coordinator/status/job_record.h"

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

absl::Status AddRowCount(const absl::StatusOr<std::vector<Value>>& counted,
                         Constants& constants) {
  RETURN_IF_ERROR(counted.status());
  const int64_t rows = *(*counted)[0].As<Tensor>()->data<int64_t>();
  if (rows < 0 || rows > kMaxElements) {
    return absl::InternalError("the pool gave an impossible number of rows");
  }
  constants.row_counts.push_back(rows);
  return absl::OkStatus();
}

}  // namespace

Scheduler::Scheduler(OpLibrary library)
    : library_(std::move(library)), plans_(kPlanCacheBytes) {}

absl::StatusOr<std::shared_ptr<const Plan>> Scheduler::PlanOnce(
    const v1::Program& program, const Constants& constants,
    const JobContext& context, Wanted wanted, bool* was_cached) {
  const TimelineSpan span(context.record, "plan");
  const std::string program_key = ProgramKey(program, constants);
  const absl::Time give_up = std::min(
      context.clock.TimeNow() + context.site_wait, context.stop.deadline());
  bool refreshed = false;
  while (true) {
    RETURN_IF_ERROR(context.check_analyst());
    const std::shared_ptr<const ClusterSnapshot> cluster =
        context.cluster.Snapshot();
    const PoolView pool = {context.pool_limits, context.pool != nullptr &&
                                                    context.pool->HasWorkers()};
    // A plan holds its analyst's models, and a hit would tell of another's
    // work.
    std::string key =
        absl::StrCat(cluster->generation, ":", wanted, ":",
                     context.analyst.size(), ":", context.analyst,
                     program.check_numerics(), pool.has_workers, program_key);
    std::shared_ptr<const Plan> plan = plans_.Find(key);
    if (was_cached != nullptr) *was_cached = plan != nullptr;
    if (plan != nullptr) return plan;

    absl::StatusOr<Plan> made = MakePlan(
        program, constants, *cluster, wanted,
        {library_.lower, context.models ? context.models : library_.make_model},
        &context.stop, pool);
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
      return WithStack(WithPrefix(OfflineError(context.cluster, detail.sites),
                                  LocationText(program, detail.instruction)),
                       program, detail.instruction);
    } else {
      context.clock.SleepUntil(std::min(now + kPollInterval, give_up));
    }
  }
}

absl::StatusOr<std::shared_ptr<const Plan>> Scheduler::PlanFor(
    const v1::Program& program, const Constants& constants,
    const JobContext& context, Wanted wanted) {
  for (Constants counted = constants;;) {
    ASSIGN_OR_RETURN(std::shared_ptr<const Plan> plan,
                     PlanOnce(program, counted, context, wanted, nullptr));
    if (!plan->program.only_counts) return plan;
    if (!std::ranges::all_of(plan->rounds, [](const Round& round) {
          return round.stages.empty();
        })) {
      const Graph& graph = plan->program.graph;
      return AtUsersLine(
          program,
          WithDetail(
              PlanError("its type depends on how many rows a filter keeps, and "
                        "that on the sites' data, so it is known only in a "
                        "job. compute() or persist() the filtered value first"),
              {.instruction =
                   graph.ProducerOf(plan->program.OutputValues()[0]).origin}));
    }
    v1::RunReport unused;
    RETURN_IF_ERROR(AddRowCount(
        RunPlan(*plan, program, counted, context, unused), counted));
  }
}

absl::Status Scheduler::Check(const v1::Program& program,
                              const Constants& constants,
                              const JobContext& context) {
  return PlanOnce(program, constants, context, Wanted::kResults, nullptr)
      .status();
}

absl::StatusOr<std::vector<Value>> Scheduler::RunOnce(
    const v1::Program& program, Constants constants, JobContext context,
    v1::RunReport& report) {
  while (true) {
    // Each plan is a job of its own to the sites, which ignore one that ended.
    context.job = ++last_run_;
    bool was_cached = false;
    ASSIGN_OR_RETURN(
        const std::shared_ptr<const Plan> plan,
        PlanOnce(program, constants, context, Wanted::kResults, &was_cached));
    if (context.record != nullptr) context.record->NotePlan(plan, program);
    report.set_plan_was_cached(was_cached);
    *report.mutable_manifest() = ManifestOf(*plan, *context.cluster.Snapshot());
    auto results = RunPlan(*plan, program, constants, context, report);
    if (!plan->program.only_counts) return results;
    RETURN_IF_ERROR(AddRowCount(results, constants));
    report.clear_warnings();  // The next plan computes all of that again.
  }
}

absl::StatusOr<std::vector<Value>> Scheduler::Run(const v1::Program& program,
                                                  const Constants& constants,
                                                  const JobContext& context,
                                                  v1::RunReport& report) {
  for (int start = 1;; ++start) {
    auto results = RunOnce(program, constants, context, report);
    if (!absl::IsAborted(results.status()) || start == kMaxStarts) {
      return results;
    }
    ForgetRows(report);
  }
}

absl::StatusOr<std::vector<Value>> Scheduler::RunPlanned(
    const Plan& plan, const v1::Program& program, const Constants& constants,
    JobContext context, v1::RunReport& report) {
  context.job = ++last_run_;
  return RunPlan(plan, program, constants, context, report);
}

absl::Status Scheduler::Propose(const v1::Program& program,
                                const Constants& constants, JobContext context,
                                const absl::Status& refusal) {
  context.job = ++last_run_;
  const absl::StatusOr<std::shared_ptr<const Plan>> plan =
      PlanOnce(program, constants, context, Wanted::kResults, nullptr);
  if (!plan.ok()) return refusal;
  return ProposePlan(**plan, program, constants, context, refusal);
}

}  // namespace insitu
