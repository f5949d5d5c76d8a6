#ifndef COMMON_APPROVALS_APPROVAL_STORE_H_
#define COMMON_APPROVALS_APPROVAL_STORE_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "internal/approval.pb.h"

namespace insitu {

// A site's pending, approved and revoked stages, one file for each. It holds
// nothing in memory, so the worker sees at once what `insitu approve` has done.
// Errors name no path. Thread-safe, but only one AddPending may run at a time.
class ApprovalStore {
 public:
  using Record = internal::StageRecord;
  enum class Shelf : uint8_t { kPending, kApproved };

  static constexpr uint32_t kFormatVersion = 1;
  static constexpr size_t kMaxPending = 256;

  // `state` is the worker's state folder.
  explicit ApprovalStore(const std::filesystem::path& state)
      : folder_(state / "approvals") {}

  // Sorted, and with those whose files are damaged.
  absl::StatusOr<std::vector<std::string>> Hashes(Shelf shelf) const;
  // NOT_FOUND if there is no such file, and DATA_LOSS if it cannot be used.
  absl::StatusOr<Record> Read(Shelf shelf, const std::string& hash) const;
  absl::Status Remove(Shelf shelf, const std::string& hash) const;

  // RESOURCE_EXHAUSTED if kMaxPending others wait: none is ever pushed out.
  absl::Status AddPending(Record record, absl::Time now) const;
  // The stage need not be pending.
  absl::StatusOr<Record> Approve(const std::string& hash,
                                 const std::string& user, absl::Time now) const;
  // Withdraws an approval, and keeps its file, even a damaged one.
  absl::StatusOr<Record> Revoke(const std::string& hash,
                                const std::string& user, absl::Time now) const;
  // Every revocation's record, or why it cannot be used, by its file's name.
  absl::StatusOr<std::map<std::string, absl::StatusOr<Record>>> Revoked() const;

 private:
  std::filesystem::path RevokedFolder() const { return folder_ / "revoked"; }
  std::filesystem::path FolderOf(Shelf shelf) const;
  absl::StatusOr<std::filesystem::path> FileOf(Shelf shelf,
                                               const std::string& hash) const;
  absl::Status Write(Shelf shelf, Record& record) const;

  std::filesystem::path folder_;
};

}  // namespace insitu

#endif  // COMMON_APPROVALS_APPROVAL_STORE_H_
