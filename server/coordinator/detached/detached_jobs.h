#ifndef SERVER_COORDINATOR_DETACHED_DETACHED_JOBS_H_
#define SERVER_COORDINATOR_DETACHED_DETACHED_JOBS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "common/base/thread_pool.h"
#include "common/net/security.h"
#include "server/coordinator/detached/job_input.h"
#include "server/coordinator/detached/shared_results.h"
#include "server/coordinator/job_runner.h"
#include "server/coordinator/store/job_store.h"
#include "server/coordinator/store/stored_outcome.h"

namespace insitu {

// The jobs that outlive their client and the coordinator. An outcome is stored
// before anyone is told of it; if the disk has no room, it is told all the same
// and stored once there is. Thread-safe; calls block.
class DetachedJobs {
 public:
  // A job may be what brings the coordinator down.
  static constexpr int kMaxCrashesWithoutProgress = 10;
  // The others wait on disk. An analyst with none running gets a spare thread.
  static constexpr size_t kMaxRunningPerAnalyst = 16;
  static constexpr size_t kMaxRunning = 128;
  static constexpr size_t kSpareRunning = 64;

  // Starts the jobs that the last coordinator has left unfinished.
  DetachedJobs(Database& database, JobRunner& runner, WorkGate& work,
               Security security);
  ~DetachedJobs() { Suspend(); }

  // `certificates` are the analyst's, and must stay valid while the job runs.
  // `stop` is for the check that comes before it is stored.
  absl::StatusOr<v1::JobSummary> Detach(const SessionId& session,
                                        const std::string& certificates,
                                        const v1::DetachJobRequest& request,
                                        const StopToken& stop);
  absl::StatusOr<std::vector<v1::JobSummary>> List(const std::string& analyst);
  absl::StatusOr<v1::JobSummary> Describe(const std::string& analyst,
                                          const std::string& name);
  // A job that runs, or else one that is done and has the outcome. Once the
  // first is done, ask again: its own results are not the last word.
  struct Found {
    std::shared_ptr<Job> job;
    bool is_final = false;
  };
  absl::StatusOr<Found> Find(const std::string& analyst,
                             const std::string& name);
  absl::StatusOr<v1::JobSummary> Cancel(const std::string& analyst,
                                        const std::string& name);
  absl::Status Remove(const std::string& analyst, const std::string& name);

  // Ends what has waited too long, and stores what a full disk has refused.
  // Call it now and then.
  void Sweep();
  // Stops the jobs, and leaves them to the next coordinator.
  void Suspend();

 private:
  // A job whose end is not on disk.
  struct Live {
    StoredJob stored;
    std::shared_ptr<Job> run;
    bool has_thread = false;        // Then that thread notifies `run`.
    std::optional<JobInput> input;  // One that is not stored, until it starts.
    std::optional<Outcome> outcome;
    std::shared_ptr<StepJournal> journal;  // Until the outcome is stored.
  };
  using LiveJobs = std::map<int64_t, Live>;  // By id.

  Live& Adopt(StoredJob stored) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void StartDue() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Start(Live& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // NOT_FOUND for a new job.
  absl::StatusOr<v1::JobSummary> SentBefore(const SessionId& session,
                                            const std::string& name)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<StoredJob> Look(const std::string& analyst,
                                 const std::string& name)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void BringUpToDate(StoredJob& job) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // For a job with an outcome, which is no longer live if this returns OK.
  absl::Status Settle(LiveJobs::iterator live)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // For one that never had a thread.
  static void AnnounceEnd(Live& job);
  void SettleAll() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void NoteProgress(Live& job);
  absl::Status StoreEnd(Live& job);

  JobStore store_;
  SharedResults results_;
  JobRunner& runner_;
  WorkGate& work_;
  const Security security_;
  absl::Mutex mutex_;
  LiveJobs live_ ABSL_GUARDED_BY(mutex_);
  bool is_suspended_ ABSL_GUARDED_BY(mutex_) = false;
  // The analyst of each job that has a thread.
  std::multiset<std::string> running_ ABSL_GUARDED_BY(mutex_);
  absl::Time next_store_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  ThreadPool threads_;  // Last, so that they end first.
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_DETACHED_DETACHED_JOBS_H_
