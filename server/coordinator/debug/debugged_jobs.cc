#include "server/coordinator/debug/debugged_jobs.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "server/coordinator/debug/breakpoints.h"
#include "server/coordinator/debug/probe.h"
#include "server/coordinator/debug/walk.h"
#include "server/coordinator/run_report.h"

namespace insitu {

bool DebuggedJobs::MayPause(const v1::SubmitRequest& request) {
  return (request.pause_at_start() || HasBreakpoints(request.program())) &&
         !request.procedure().dry_run();
}

absl::Status DebuggedJobs::Start(const std::shared_ptr<Job>& job,
                                 const v1::SubmitRequest& request,
                                 const Constants& constants,
                                 const JobContext& context) {
  if (request.pause_ms() < 0) return PlanError("the pause's limit is negative");
  const absl::Duration limit =
      request.pause_ms() == 0
          ? pause_limit_
          : std::min(pause_limit_, absl::Milliseconds(request.pause_ms()));
  const std::string& name = context.id;
  const auto desk = std::make_shared<PauseDesk>(name, job, limit);
  {
    absl::MutexLock lock(mutex_);
    if (count_ >= kMaxJobs) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the coordinator has ", kMaxJobs,
          " jobs with breakpoints; try again, or remove the breakpoints"));
    }
    Desks& own = by_analyst_[context.analyst];
    if (own.size() >= kMaxJobsPerAnalyst) {
      return absl::ResourceExhaustedError(
          absl::StrCat("you already have ", kMaxJobsPerAnalyst,
                       " jobs with breakpoints; `insitu debug` lists those "
                       "that are paused"));
    }
    own[name] = desk;
    ++count_;
  }
  threads_.Schedule([this, job, request, constants, context, name, desk] {
    auto results = Run(request, constants, context, *job, *desk);
    Forget(context.analyst, name);
    finish_(*job, std::move(results));
  });
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Value>> DebuggedJobs::Run(
    const v1::SubmitRequest& request, const Constants& constants,
    const JobContext& context, Job& job, PauseDesk& desk) {
  ASSIGN_OR_RETURN(v1::Program marked, WithLineBreakpoints(request.program()));
  // A look at a value is not what the job insisted on a GPU for.
  JobContext probing = context;
  if (probing.device == v1::DEVICE_GPU) probing.device = v1::DEVICE_UNSPECIFIED;
  Prober prober(scheduler_, marked, constants, probing);
  RETURN_IF_ERROR(prober.Pin());
  const absl::Status walked = WalkProgram(
      std::move(marked), request.pause_at_start(), prober, context, desk);
  absl::StatusOr<std::vector<Value>> results =
      walked.ok() ? perform_(request, constants, context, job) : walked;
  AddTraffic(prober.traffic(), job.report);
  const Strings changed = prober.ChangedIn(job.report.manifest());
  if (!changed.empty() && !request.program().instructions().empty()) {
    job.report.add_warnings(absl::StrCat(
        "the data at ", absl::StrJoin(changed, ", "),
        " changed during the job. The result is of the new data, and the "
        "breakpoints saw the old"));
  }
  return results;
}

void DebuggedJobs::Forget(const std::string& analyst, const std::string& name) {
  absl::MutexLock lock(mutex_);
  --count_;
  by_analyst_[analyst].erase(name);
  if (by_analyst_[analyst].empty()) by_analyst_.erase(analyst);
}

DebuggedJobs::Desks DebuggedJobs::DesksOf(const std::string& analyst) {
  absl::MutexLock lock(mutex_);
  const auto found = by_analyst_.find(analyst);
  return found == by_analyst_.end() ? Desks() : found->second;
}

absl::Status DebuggedJobs::Debug(const std::string& analyst,
                                 const v1::DebugRequest& request,
                                 const CertificateCheck& check,
                                 v1::DebugResponse& response) {
  const auto desk = DesksOf(analyst).extract(request.job());
  if (desk.empty()) {
    return absl::NotFoundError(
        "you have no such job with a breakpoint; it may have ended");
  }
  return desk.mapped()->Ask(request, check, response);
}

void DebuggedJobs::ListPaused(const std::string& analyst,
                              v1::ListPausedResponse& response) {
  for (const auto& [name, desk] : DesksOf(analyst)) {
    if (auto pause = desk->pause()) *response.add_jobs() = *std::move(pause);
  }
}

}  // namespace insitu
