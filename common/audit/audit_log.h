#ifndef COMMON_AUDIT_AUDIT_LOG_H_
#define COMMON_AUDIT_AUDIT_LOG_H_

#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <future>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "common/audit/audit_line.h"
#include "common/audit/segment_writer.h"

namespace insitu {

struct AuditLogOptions {
  int64_t segment_bytes = 64 << 20;
  size_t max_queued = 4096;
  // Makes a file's records durable, and reports as fdatasync does.
  std::function<int(int)> sync = fdatasync;
};

// An append-only, hash-chained log with a thread that commits all waiting
// records under one sync. Thread-safe.
//
// After a failure it does not trust that file again, since the kernel may have
// dropped what a failed sync did not write. Each later commit first tries to
// start a new segment. Errors name no path, so they may leave the site.
class AuditLog {
 public:
  // The record's number, once it is durable.
  using Receipt = std::future<absl::StatusOr<uint64_t>>;

  // Each segment starts with `opening`, to which the log adds the reason.
  static absl::StatusOr<std::unique_ptr<AuditLog>> Open(
      std::filesystem::path folder, AuditOpening opening,
      AuditLogOptions options = {});
  // Commits what is queued, and then a record of the stop.
  ~AuditLog();

  AuditLog(const AuditLog&) = delete;
  AuditLog& operator=(const AuditLog&) = delete;

  // Does not block. A `stage_text` record comes first, unless the segment has
  // that structure already.
  Receipt Commit(AuditRecord record,
                 std::shared_ptr<const AuditRecord> stage_text = nullptr);

  // Returns once the record would survive the process, but not yet a power
  // cut. It is synced with the next commit, or within a second.
  absl::Status Write(AuditRecord record);

 private:
  struct Queued {
    AuditRecord record;
    std::shared_ptr<const AuditRecord> stage_text;
    std::promise<absl::StatusOr<uint64_t>> receipt;
  };

  AuditLog(std::filesystem::path folder, AuditOpening opening,
           AuditLogOptions options);

  void CommitUntilStopped();
  absl::Status WriteBatch(std::vector<Queued>& batch)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(writing_);
  absl::Status BeginSegment(const std::string& reason)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(writing_);
  // For the log's thread.
  absl::Status Sync() ABSL_LOCKS_EXCLUDED(writing_);
  // Remembers a failure of the segment, and returns it.
  absl::Status Spoil(absl::Status status)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(writing_);

  const AuditOpening opening_;
  const AuditLogOptions options_;
  std::atomic<uint64_t> unrecorded_ = 0;

  absl::Mutex queueing_;
  std::vector<Queued> queue_ ABSL_GUARDED_BY(queueing_);
  bool is_stopping_ ABSL_GUARDED_BY(queueing_) = false;

  // Not held during a commit's sync, so that Write need not wait for one.
  absl::Mutex writing_;
  SegmentWriter segment_ ABSL_GUARDED_BY(writing_);
  absl::Status problem_ ABSL_GUARDED_BY(writing_);
  bool needs_sync_ ABSL_GUARDED_BY(writing_) = false;
  absl::flat_hash_set<std::string> structures_ ABSL_GUARDED_BY(writing_);

  std::thread thread_;
};

}  // namespace insitu

#endif  // COMMON_AUDIT_AUDIT_LOG_H_
