#ifndef SERVER_COORDINATOR_JOB_RUNNER_H_
#define SERVER_COORDINATOR_JOB_RUNNER_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "insitu/v1/coordinator.pb.h"
#include "server/coordinator/config.h"
#include "server/coordinator/debug/debugged_jobs.h"
#include "server/coordinator/scheduler.h"
#include "server/coordinator/sessions.h"
#include "server/coordinator/status/job_board.h"
#include "server/coordinator/store/step_journal.h"
#include "server/daemon/fair_pool.h"
#include "server/daemon/work_gate.h"
#include "server/engine/gpu/gpu.h"
#include "server/runtime/runtime.h"

namespace insitu {

// For a request's `timeout_ms`, in which 0 means a day.
absl::StatusOr<absl::Time> DeadlineAfter(int64_t timeout_ms);

// Random, since a count would tell of other analysts' jobs.
std::string NewJobId();

// As JobSummary.line.
std::string SourceLineOf(const v1::SubmitRequest& submit);

// Runs and explains the sessions' programs. Thread-safe. The destructor waits
// for the jobs, so close the sessions first.
class JobRunner {
 public:
  // All must outlive the runner.
  struct Surroundings {
    Cluster& cluster;
    Pool& pool;
    const CoordinatorConfig& config;
    absl::Clock& clock;
    Runtime& runtime;
    Sessions& sessions;
    StepJournals& journals;
    WorkGate& work;
  };

  explicit JobRunner(const Surroundings& surroundings);

  // Does not block. A job id that the session knows gives that job.
  absl::StatusOr<std::shared_ptr<Job>> Start(const SessionId& session,
                                             const v1::SubmitRequest& request,
                                             CertificateCheck check);

  // For a job that no session keeps. The first also frees what the request
  // says. The second blocks, and leaves the board to its caller.
  absl::StatusOr<Constants> TakeConstants(const SessionId& session,
                                          const v1::SubmitRequest& request);
  absl::StatusOr<std::vector<Value>> RunHere(Job& job, const SessionId& session,
                                             const v1::SubmitRequest& request,
                                             const Constants& constants,
                                             CertificateCheck check);

  // Fails on a job that is certain to, as far as planning tells. Blocks, but
  // waits for no site.
  absl::Status Check(const SessionId& session, const v1::SubmitRequest& request,
                     const Constants& constants, const StopToken& stop);

  ModelFactory ModelsOf(const std::string& analyst) {
    return runtime_.Factory({analyst});
  }

  // Ends the queued jobs that were cancelled or are past their timeout.
  void EndStoppedInQueue() { jobs_.DropWithdrawn(); }

  // Blocks.
  absl::Status Explain(const SessionId& session,
                       const v1::ExplainRequest& request, const StopToken& stop,
                       CertificateCheck check, v1::ExplainResponse& response);

  // Without a timeout of its own, a job waits as the configuration says.
  JobContext ContextOf(const SessionId& session, const StopToken& stop,
                       int64_t timeout_ms = 0);

  DebuggedJobs& debugged() { return debugged_; }
  JobBoard& board() { return board_; }

 private:
  JobContext ContextOf(const SessionId& session, const Job& job,
                       const v1::SubmitRequest& request,
                       CertificateCheck check);
  absl::StatusOr<Constants> ConstantsOf(const SessionId& session,
                                        const v1::Program& program);
  absl::Status Queue(const std::shared_ptr<Job>& job,
                     const v1::SubmitRequest& request, Constants constants,
                     const JobContext& context);
  absl::StatusOr<std::vector<Value>> Perform(const v1::SubmitRequest& request,
                                             const Constants& constants,
                                             const JobContext& context,
                                             Job& job);
  void Finish(Job& job, absl::StatusOr<std::vector<Value>> results);

  Cluster& cluster_;
  Pool& pool_;
  const CoordinatorConfig& config_;
  absl::Clock& clock_;
  Runtime& runtime_;
  Sessions& sessions_;
  StepJournals& journals_;
  WorkGate& work_;
  JobBoard board_;
  Gpu gpu_;
  Scheduler scheduler_;
  // Last, so that their threads end before the rest does.
  DebuggedJobs debugged_;
  FairPool jobs_;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_JOB_RUNNER_H_
