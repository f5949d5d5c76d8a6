#ifndef SERVER_COORDINATOR_SESSIONS_H_
#define SERVER_COORDINATOR_SESSIONS_H_

#include <atomic>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "absl/time/clock_interface.h"
#include "common/base/stop_token.h"
#include "common/ops/model.h"
#include "common/ops/movable.h"
#include "common/types/value.h"
#include "insitu/v1/coordinator.pb.h"

namespace insitu {

class JobRecord;
class StepJournal;

struct Job {
  Job(std::string id, absl::Time deadline)
      : id(std::move(id)), stop(deadline) {}

  const std::string id;
  StopToken stop;
  // These three are set before it starts.
  std::shared_ptr<JobRecord> record;
  bool is_detached = false;
  bool may_pause = false;
  // The calls that wait for it.
  std::atomic<int> watchers = 0;
  // Only the job's thread touches the three fields below until this is
  // notified.
  absl::Notification done;
  v1::RunReport report;
  absl::StatusOr<std::vector<Value>> results;
  std::shared_ptr<StepJournal> journal;  // Of a detached procedure.
  // The client has had the outcome, so the job may be forgotten.
  std::atomic<bool> delivered = false;
  mutable absl::Mutex mutex;
  v1::Progress progress ABSL_GUARDED_BY(mutex);
  std::optional<v1::Pause> pause ABSL_GUARDED_BY(mutex);
};

// Each analyst has session names of their own.
struct SessionId {
  std::string analyst;  // Empty in plain text.
  std::string name;

  auto operator<=>(const SessionId&) const = default;
};

// The uploads, models and jobs of each session. A session starts with the first
// of them, and ends when closed or once idle for its lease. Thread-safe.
class Sessions {
 public:
  static constexpr size_t kMaxSessionsPerAnalyst = 4096;
  static constexpr size_t kMaxJobsPerSession = 1024;
  // Kept so that a client may ask for a result twice.
  static constexpr size_t kDeliveredJobsKept = 4;
  static constexpr absl::Duration kIdleLifetime = absl::Hours(1);

  Sessions(absl::Clock& clock, int64_t max_upload_bytes,
           absl::Duration lease = kIdleLifetime)
      : clock_(clock), max_upload_bytes_(max_upload_bytes), lease_(lease) {}

  // For the name of a session or a job.
  static absl::Status CheckName(const std::string& name);

  // Replaces an upload of the same id.
  absl::Status AddUpload(const SessionId& session, uint64_t id, Value value,
                         int64_t bytes);
  absl::StatusOr<Value> FindUpload(const SessionId& session, uint64_t id);
  // Pool data takes the place of an upload.
  absl::Status AddPoolData(const SessionId& session, uint64_t id,
                           std::shared_ptr<const PoolDataInfo> data);
  absl::StatusOr<std::shared_ptr<const PoolDataInfo>> FindPoolData(
      const SessionId& session, uint64_t id);
  void FreeUploads(const SessionId& session, absl::Span<const uint64_t> ids);

  // Models share the uploads' budget.
  absl::Status AddModel(const SessionId& session, ModelRef model,
                        int64_t bytes);
  absl::StatusOr<ModelRef> FindModel(const SessionId& session,
                                     const std::string& id);
  void FreeModel(const SessionId& session, const std::string& id);

  // Returns the session's job of that id: `job`, unless there already is one.
  absl::StatusOr<std::shared_ptr<Job>> AddJob(const SessionId& session,
                                              std::shared_ptr<Job> job);
  absl::StatusOr<std::shared_ptr<Job>> FindJob(const SessionId& session,
                                               const std::string& id);
  void ForgetJob(const SessionId& session, const std::string& id);

  // These cancel the jobs that still run.
  void Close(const SessionId& session);
  void CloseAll();
  // A session is not idle while a call waits for one of its jobs, or while one
  // that may pause has not ended.
  void CloseIdle();

 private:
  struct Upload {
    Value value;
    int64_t bytes = 0;
    std::shared_ptr<const PoolDataInfo> pool_data;  // In place of `value`.
  };
  struct HeldModel {
    ModelRef model;
    int64_t bytes = 0;
  };
  struct Session {
    absl::Time last_used;
    std::map<uint64_t, Upload> uploads;
    std::map<std::string, HeldModel> models;
    std::list<std::shared_ptr<Job>> jobs;  // Oldest first.
  };
  using Entry = std::map<SessionId, Session>::iterator;

  absl::Status Add(const SessionId& session, uint64_t id, Upload upload);
  // Null if there is none.
  Session* Find(const SessionId& id) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<Session*> FindOrStart(const SessionId& id)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Free(Session& session, uint64_t id)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Counts them, with an overhead, against the budget, and returns the sum.
  absl::StatusOr<int64_t> Charge(int64_t bytes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Entry Erase(Entry entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EraseIdle() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  absl::Clock& clock_;
  const int64_t max_upload_bytes_;
  const absl::Duration lease_;
  absl::Mutex mutex_;
  std::map<SessionId, Session> sessions_ ABSL_GUARDED_BY(mutex_);
  int64_t upload_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_SESSIONS_H_
