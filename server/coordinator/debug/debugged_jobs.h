#ifndef SERVER_COORDINATOR_DEBUG_DEBUGGED_JOBS_H_
#define SERVER_COORDINATOR_DEBUG_DEBUGGED_JOBS_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "common/base/thread_pool.h"
#include "insitu/v1/coordinator.pb.h"
#include "server/coordinator/debug/pause_desk.h"
#include "server/coordinator/scheduler.h"
#include "server/coordinator/sessions.h"

namespace insitu {

// The jobs that may pause. Each has a thread of its own from the start, apart
// from those of other jobs, so none ever waits for a paused one. Thread-safe.
// The destructor waits for the jobs, so cancel them first.
class DebuggedJobs {
 public:
  static constexpr int kMaxJobs = 128;
  static constexpr size_t kMaxJobsPerAnalyst = 16;

  // Runs the job as if it had no breakpoints.
  using Perform = std::function<absl::StatusOr<std::vector<Value>>(
      const v1::SubmitRequest&, const Constants&, const JobContext&, Job&)>;
  // Gives the job its results, and announces its end.
  using Finish =
      std::function<void(Job&, absl::StatusOr<std::vector<Value>> results)>;

  DebuggedJobs(Scheduler& scheduler, absl::Duration pause_limit,
               Perform perform, Finish finish)
      : scheduler_(scheduler),
        pause_limit_(pause_limit),
        perform_(std::move(perform)),
        finish_(std::move(finish)) {}

  static bool MayPause(const v1::SubmitRequest& request);

  // Does not block. After OK, the job will get its results and be done.
  absl::Status Start(const std::shared_ptr<Job>& job,
                     const v1::SubmitRequest& request,
                     const Constants& constants, const JobContext& context);

  // As PauseDesk::Ask, for one of the analyst's own jobs.
  absl::Status Debug(const std::string& analyst,
                     const v1::DebugRequest& request,
                     const CertificateCheck& check,
                     v1::DebugResponse& response);
  void ListPaused(const std::string& analyst, v1::ListPausedResponse& response);

 private:
  using Desks = std::map<std::string, std::shared_ptr<PauseDesk>>;

  absl::StatusOr<std::vector<Value>> Run(const v1::SubmitRequest& request,
                                         const Constants& constants,
                                         const JobContext& context, Job& job,
                                         PauseDesk& desk);
  Desks DesksOf(const std::string& analyst);
  void Forget(const std::string& analyst, const std::string& name);

  Scheduler& scheduler_;
  const absl::Duration pause_limit_;
  const Perform perform_;
  const Finish finish_;
  absl::Mutex mutex_;
  std::map<std::string, Desks> by_analyst_ ABSL_GUARDED_BY(mutex_);
  int count_ ABSL_GUARDED_BY(mutex_) = 0;
  ThreadPool threads_{kMaxJobs, kMaxJobs};  // Last, so that they end first.
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_DEBUG_DEBUGGED_JOBS_H_
