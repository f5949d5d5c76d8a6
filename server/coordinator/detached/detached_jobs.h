#ifndef SERVER_COORDINATOR_DETACHED_DETACHED_JOBS_H_
#define SERVER_COORDINATOR_DETACHED_DETACHED_JOBS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "common/net/security.h"
#include "server/coordinator/detached/job_input.h"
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

  // Starts the jobs that the last coordinator has left unfinished.
  DetachedJobs(Database& database, JobRunner& runner, Security security);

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

  // Stores what has happened to the jobs. Call it now and then.
  void Settle();
  // Stops the jobs, and leaves them to the next coordinator.
  void Suspend();

 private:
  // A job whose end is not on disk.
  struct Live {
    StoredJob stored;
    std::shared_ptr<Job> run;
    Strings checks;
    std::optional<Outcome> outcome;
    absl::Time next_try = absl::InfinitePast();  // To store the outcome.
  };
  using LiveJobs = std::map<int64_t, Live>;  // By id.

  CertificateCheck CheckOf(const std::string& certificates) const;
  absl::StatusOr<JobInput> InputToResume(StoredJob& job);
  void Start(StoredJob stored, absl::StatusOr<JobInput> input)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // NOT_FOUND for a new job.
  absl::StatusOr<v1::JobSummary> SentBefore(const SessionId& session,
                                            const std::string& name)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // As it stands now, and so settled.
  absl::StatusOr<StoredJob> Look(const std::string& analyst,
                                 const std::string& name)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void BringUpToDate(StoredJob& job) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SettleAll() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void NoteProgress(Live& job);
  absl::Status StoreEnd(Live& job);

  JobStore store_;
  JobRunner& runner_;
  const Security security_;
  absl::Mutex mutex_;
  LiveJobs live_ ABSL_GUARDED_BY(mutex_);
  bool is_suspended_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_DETACHED_DETACHED_JOBS_H_
