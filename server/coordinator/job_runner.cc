#include "server/coordinator/job_runner.h"

#include <functional>
#include <optional>
#include <utility>

#include "absl/random/random.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "common/base/errors.h"
#include "common/program/diagnostics.h"
#include "server/catalogue/resolution.h"
#include "server/coordinator/debug/breakpoints.h"
#include "server/coordinator/explain.h"
#include "server/coordinator/gpu_report.h"
#include "server/coordinator/pool/pool.h"
#include "server/coordinator/procedure_job.h"
#include "server/coordinator/profile/job_profiler.h"
#include "server/coordinator/profile/plan_picture.h"

namespace insitu {
namespace {

constexpr FairPool::Limits kJobLimits = {.threads = 64,
                                         .spare_threads = 64,
                                         .waiting_per_owner = 1024,
                                         .waiting = 4096};
constexpr absl::Duration kDefaultJobTimeout = absl::Hours(24);

}  // namespace

std::string NewJobId() {
  thread_local absl::BitGen random;
  return absl::StrFormat("job-%016x", absl::Uniform<uint64_t>(random));
}

std::string SourceLineOf(const v1::SubmitRequest& submit) {
  const v1::Program& program = submit.program();
  std::string location = submit.procedure().location();
  if (location.empty() && !program.instructions().empty()) {
    location = program.instructions().rbegin()->location();
  }
  const auto stack = StackAt(program.debug_info(), location);
  if (stack.empty()) return "";
  return stack[0].line() > 0
             ? absl::StrCat(stack[0].file(), ":", stack[0].line())
             : stack[0].file();
}

absl::StatusOr<absl::Time> DeadlineAfter(int64_t timeout_ms) {
  if (timeout_ms < 0) return PlanError("the timeout is negative");
  return absl::Now() +
         (timeout_ms > 0 ? absl::Milliseconds(timeout_ms) : kDefaultJobTimeout);
}

JobRunner::JobRunner(const Surroundings& surroundings)
    : cluster_(surroundings.cluster),
      pool_(surroundings.pool),
      config_(surroundings.config),
      clock_(surroundings.clock),
      runtime_(surroundings.runtime),
      sessions_(surroundings.sessions),
      journals_(surroundings.journals),
      work_(surroundings.work),
      gpu_(config_.gpu),
      scheduler_({LowerAnyOp}),
      debugged_(scheduler_, config_.pause_limit,
                std::bind_front(&JobRunner::Perform, this),
                std::bind_front(&JobRunner::Finish, this)),
      jobs_(kJobLimits) {}

JobContext JobRunner::ContextOf(const SessionId& session, const StopToken& stop,
                                int64_t timeout_ms) {
  return {.cluster = cluster_,
          .clock = clock_,
          .stop = stop,
          .session = session.name,
          .site_wait = timeout_ms > 0 ? absl::Milliseconds(timeout_ms)
                                      : config_.site_wait,
          .analyst = session.analyst,
          .models = ModelsOf(session.analyst),
          .pool = &pool_,
          .pool_limits = config_.pool_limits,
          .keep =
              [this, session](uint64_t id, PoolDataRef data) {
                return sessions_.AddPoolData(session, id, std::move(data));
              },
          .gpu = &gpu_};
}

absl::StatusOr<Constants> JobRunner::ConstantsOf(const SessionId& session,
                                                 const v1::Program& program) {
  RETURN_IF_ERROR(CheckDebugInfo(program.debug_info()));
  ASSIGN_OR_RETURN(Constants constants,
                   DecodeConstants(program, [&](uint64_t id) {
                     return sessions_.FindUpload(session, id);
                   }));
  for (const std::string& id : program.models()) {
    ASSIGN_OR_RETURN(constants.models.emplace_back(),
                     sessions_.FindModel(session, id));
  }
  for (uint64_t id : program.pool_data()) {
    ASSIGN_OR_RETURN(constants.pool_data[id],
                     sessions_.FindPoolData(session, id));
  }
  return constants;
}

absl::StatusOr<std::shared_ptr<Job>> JobRunner::Start(
    const SessionId& session, const v1::SubmitRequest& request,
    CertificateCheck check) {
  ASSIGN_OR_RETURN(const absl::Time deadline,
                   DeadlineAfter(request.timeout_ms()));
  auto job = std::make_shared<Job>(
      request.job().empty() ? NewJobId() : request.job(), deadline);
  job->may_pause = DebuggedJobs::MayPause(request);
  ASSIGN_OR_RETURN(std::shared_ptr<Job> known, sessions_.AddJob(session, job));
  if (known != job) return known;
  // A client's name for a job means something only with its session's.
  board_.Open(job, {.id = request.job().empty() ? job->id : NewJobId(),
                    .analyst = session.analyst,
                    .procedure = request.procedure().name(),
                    .line = SourceLineOf(request)});

  absl::StatusOr<Constants> constants = TakeConstants(session, request);
  const JobContext context =
      ContextOf(session, *job, request, std::move(check));
  absl::Status status = constants.status();
  if (status.ok() && job->may_pause) {
    status = debugged_.Start(job, request, *constants, context);
  } else if (status.ok()) {
    status = Queue(job, request, *std::move(constants), context);
  }
  if (!status.ok()) Finish(*job, status);
  return job;
}

void JobRunner::Finish(Job& job, absl::StatusOr<std::vector<Value>> results) {
  board_.Close(job.record, results.status(), job.report);
  job.results = std::move(results);
  job.done.Notify();
}

absl::StatusOr<Constants> JobRunner::TakeConstants(
    const SessionId& session, const v1::SubmitRequest& request) {
  // First, so that the job holds its uploads before anything can free them.
  absl::StatusOr<Constants> constants = ConstantsOf(session, request.program());
  sessions_.FreeUploads(session, request.frees());
  for (const std::string& id : request.model_frees())
    sessions_.FreeModel(session, id);
  return constants;
}

JobContext JobRunner::ContextOf(const SessionId& session, const Job& job,
                                const v1::SubmitRequest& request,
                                CertificateCheck check) {
  JobContext context = ContextOf(session, job.stop, request.timeout_ms());
  context.check_analyst = std::move(check);
  context.device = request.device();
  context.id = job.record->heading().id;
  context.record = job.record.get();
  return context;
}

absl::StatusOr<std::vector<Value>> JobRunner::RunHere(
    Job& job, const SessionId& session, const v1::SubmitRequest& request,
    const Constants& constants, CertificateCheck check) {
  return Perform(request, constants,
                 ContextOf(session, job, request, std::move(check)), job);
}

absl::Status JobRunner::Check(const SessionId& session,
                              const v1::SubmitRequest& request,
                              const Constants& constants,
                              const StopToken& stop) {
  JobContext context = ContextOf(session, stop);
  context.site_wait = absl::ZeroDuration();
  absl::Status status =
      request.has_procedure()
          ? CheckProcedure({scheduler_, context, request.procedure(),
                            request.program(), constants})
          : scheduler_.Check(request.program(), constants, context);
  return absl::IsUnavailable(status) ? absl::OkStatus() : status;
}

absl::Status JobRunner::Queue(const std::shared_ptr<Job>& job,
                              const v1::SubmitRequest& request,
                              Constants constants, const JobContext& context) {
  auto run = [this, job, context, request, constants = std::move(constants),
              ticket = work_.Continue()] {
    Finish(*job, Perform(request, constants, context, *job));
  };
  auto withdraw = [this, job] {
    const absl::Status stopped = job->stop.Check();
    if (stopped.ok()) return false;
    Finish(*job, absl::Status(stopped.code(),
                              absl::StrCat(stopped.message(),
                                           " in the coordinator's queue")));
    return true;
  };
  if (jobs_.TrySchedule(context.analyst, std::move(run), std::move(withdraw))) {
    return absl::OkStatus();
  }
  return absl::ResourceExhaustedError(
      "the coordinator's queue of jobs is full; try again");
}

absl::StatusOr<std::vector<Value>> JobRunner::Perform(
    const v1::SubmitRequest& request, const Constants& constants,
    const JobContext& context, Job& job) {
  if (request.profile() && context.profiler == nullptr) {
    if (request.has_procedure()) {
      return PlanError("a procedure cannot be profiled");
    }
    JobProfiler profiler(clock_);
    JobContext profiled = context;
    profiled.profiler = &profiler;
    auto results = Perform(request, constants, profiled, job);
    *job.report.mutable_profile() = std::move(profiler).Finish();
    return results;
  }
  board_.NoteUseOfModels(context.analyst, request.program());
  const LogFields fields = FieldsOfJob(job.record->heading());
  auto on_progress = [&job](const v1::Progress& progress) {
    job.record->NoteProgress(progress);
    absl::MutexLock lock(job.mutex);
    job.progress = progress;
  };
  absl::StatusOr<std::vector<Value>> results =
      request.has_procedure()
          ? RunProcedure({scheduler_, context, request.procedure(),
                          request.program(), constants, on_progress, &journals_,
                          job.is_detached ? job.id : "",
                          job.is_detached ? &job.journal : nullptr},
                         job.report)
          : scheduler_.Run(request.program(), constants, context, job.report);
  if (results.ok()) WarnIfGpuWasIdle(context, job.report);
  return results;
}

absl::Status JobRunner::Explain(const SessionId& session,
                                const v1::ExplainRequest& request,
                                const StopToken& stop, CertificateCheck check,
                                v1::ExplainResponse& response) {
  ASSIGN_OR_RETURN(const Constants constants,
                   ConstantsOf(session, request.program()));
  std::optional<v1::Program> marked;
  if (!request.types_only() && HasBreakpoints(request.program())) {
    ASSIGN_OR_RETURN(marked, WithLineBreakpoints(request.program()));
  }
  const v1::Program& program = marked ? *marked : request.program();
  JobContext context = ContextOf(session, stop);
  context.check_analyst = std::move(check);
  ASSIGN_OR_RETURN(const std::shared_ptr<const Plan> plan,
                   scheduler_.PlanFor(program, constants, context,
                                      request.types_only() ? Wanted::kTypes
                                                           : Wanted::kResults));
  DescribeOutputs(*plan, constants, response);
  if (!request.types_only()) {
    DescribePlan(*plan, program, constants, context, response);
    if (request.stacks()) DescribeStacks(program, response);
    response.set_dot(PlanPicture(*plan, program));
  }
  return absl::OkStatus();
}

}  // namespace insitu
