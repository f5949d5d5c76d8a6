#ifndef SERVER_WORKER_SITE_AUDIT_H_
#define SERVER_WORKER_SITE_AUDIT_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/audit/audit_log.h"
#include "common/base/lru_cache.h"
#include "common/net/security.h"
#include "common/types/tensor.h"
#include "insitu/v1/link.pb.h"
#include "server/worker/config.h"

namespace insitu {

// What the site writes to its audit log. Thread-safe once open.
class SiteAudit {
 public:
  // A request whose intent is on its way to the disk. For one thread. After an
  // error, that error is all that may leave.
  class Entry {
   public:
    // Blocks until the intent is durable.
    absl::Status AwaitIntent();
    // Likewise, and then writes the outcome.
    absl::Status Finish(AuditOutcome outcome);

   private:
    friend class SiteAudit;

    AuditLog* log_ = nullptr;  // Null if the log is off.
    AuditLog::Receipt receipt_;
    absl::StatusOr<uint64_t> intent_ = 0;
  };

  explicit SiteAudit(const WorkerConfig& config);

  // Until it has succeeded, every entry fails.
  absl::Status Open(AuditLogOptions options = {});
  bool is_on() const { return is_on_; }
  // Whether callers may be anonymous.
  bool is_plaintext() const { return opening_.plaintext(); }

  // None of these waits for the disk.
  Entry BeginStage(const v1::RunStage& request,
                   absl::Span<const Tensor> inputs);
  Entry BeginCall(const Caller& caller, std::string_view call,
                  std::string_view subject);
  // For requests that are turned away before any data is looked at.
  void NoteUnstarted(const v1::RunStage& request, const absl::Status& why);
  void NoteRefusal(std::string_view method, const Caller& caller,
                   const absl::Status& why);

 private:
  static constexpr size_t kStageTextCacheBytes = 8 << 20;

  Entry Begin(AuditIntent intent,
              std::shared_ptr<const AuditRecord> stage_text);
  void Note(AuditIntent intent, const absl::Status& why);
  // Null for a malformed stage.
  std::shared_ptr<const AuditRecord> TextRecordOf(
      const v1::RunStage& request, absl::Span<const Tensor> inputs);

  const bool is_on_;
  const std::filesystem::path folder_;
  const AuditOpening opening_;
  std::set<std::string> datasets_;
  LruCache<AuditRecord> stage_texts_{kStageTextCacheBytes};
  std::unique_ptr<AuditLog> log_;
};

}  // namespace insitu

#endif  // SERVER_WORKER_SITE_AUDIT_H_
