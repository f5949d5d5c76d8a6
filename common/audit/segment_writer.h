#ifndef COMMON_AUDIT_SEGMENT_WRITER_H_
#define COMMON_AUDIT_SEGMENT_WRITER_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "common/audit/audit_line.h"
#include "common/base/file_descriptor.h"

namespace insitu {

// Appends records to the newest segment of a log's folder, which it locks. It
// never changes a byte that is there, and never takes up an old segment again.
// Not thread-safe. Errors name no path.
class SegmentWriter {
 public:
  explicit SegmentWriter(std::filesystem::path folder)
      : folder_(std::move(folder)) {}

  // Starts a segment whose first record is durable and has `opening`. Comes
  // first, and after any error. Reads only the end of the segment before.
  absl::Status Begin(AuditOpening opening);

  // Fails if someone else has removed, replaced, cut or extended the segment.
  absl::Status CheckFile() const;
  // Seals `record` and writes it, without a sync.
  absl::Status Append(AuditRecord& record);

  // Only Begin changes it.
  int descriptor() const { return file_.get(); }
  int64_t bytes() const { return bytes_; }

 private:
  absl::Status LockFolder();
  absl::Status ContinueFrom(const std::filesystem::path& segment);

  const std::filesystem::path folder_;
  FileDescriptor locked_folder_;
  std::filesystem::path path_;
  FileDescriptor file_;
  int64_t bytes_ = 0;
  AuditHead head_;
  std::string torn_;  // What follows the line of `head_`.
};

}  // namespace insitu

#endif  // COMMON_AUDIT_SEGMENT_WRITER_H_
