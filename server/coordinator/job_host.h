#ifndef SERVER_COORDINATOR_JOB_HOST_H_
#define SERVER_COORDINATOR_JOB_HOST_H_

#include <thread>

#include "absl/synchronization/notification.h"
#include "server/coordinator/detached/detached_jobs.h"
#include "server/coordinator/job_runner.h"
#include "server/coordinator/sessions.h"
#include "server/coordinator/store/member_store.h"
#include "server/coordinator/store/step_journal.h"
#include "server/runtime/runtime.h"

namespace insitu {

// Owns the sessions and the jobs, and tidies up after them. Thread-safe.
class JobHost {
 public:
  // All must outlive the host.
  struct Surroundings {
    Cluster& cluster;
    Pool& pool;
    WorkGate& work;
    Database& database;
    MemberStore& members;
    const CoordinatorConfig& config;
  };

  // Resumes the detached jobs.
  explicit JobHost(const Surroundings& surroundings);
  // Cancels the jobs that still run, and waits for them.
  ~JobHost();

  // Leaves what can be resumed to the next coordinator. Call it before the
  // links end, which would fail those jobs.
  void Suspend();

  Runtime& runtime() { return runtime_; }
  Sessions& sessions() { return sessions_; }
  JobRunner& runner() { return runner_; }
  DetachedJobs& detached() { return detached_; }

 private:
  // These do what is due even if no call comes. A slow disk holds up only one.
  void SweepMemory();
  void SweepDisk(MemberStore& members);

  Runtime runtime_;
  Sessions sessions_;
  StepJournals journals_;
  absl::Notification ending_;
  // Last, so that their threads end before the rest does.
  JobRunner runner_;
  DetachedJobs detached_;
  std::jthread sweeper_;
  std::jthread disk_sweeper_;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_JOB_HOST_H_
