// The lines and file names of an audit log. docs/audit.md describes them.
#ifndef COMMON_AUDIT_AUDIT_LINE_H_
#define COMMON_AUDIT_AUDIT_LINE_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "internal/audit.pb.h"

namespace insitu {

using internal::AuditIntent;
using internal::AuditOpening;
using internal::AuditOutcome;
using internal::AuditRecord;

inline constexpr uint32_t kAuditFormatVersion = 1;
inline constexpr size_t kMaxAuditLineBytes = 16 << 20;
// Under a worker's state folder.
inline constexpr std::string_view kAuditFolderName = "audit";

// The last record of a chain, or the start of an empty one.
struct AuditHead {
  uint64_t number = 0;
  std::string hash = std::string(64, '0');
};

// Valid UTF-8, cut to about `max_bytes` and then marked with "...".
std::string BoundedText(std::string_view text, size_t max_bytes = 256);

// On one line, with the schema's field names.
absl::StatusOr<std::string> AuditJson(const google::protobuf::Message& message);

// Makes `record` the one after `head`, and returns its line with the line
// break.
absl::StatusOr<std::string> SealAuditLine(const AuditHead& head,
                                          AuditRecord& record);

// `line` has no line break. DATA_LOSS unless it is a record that matches its
// own hash, and UNIMPLEMENTED if that is of a newer format.
absl::StatusOr<AuditRecord> ParseAuditLine(std::string_view line);

AuditOpening::Torn DescribeTorn(std::string_view bytes);

// Segments are named by their first record, so that names sort as they do.
std::string AuditSegmentName(uint64_t first_number);
// In order. Other files are ignored.
absl::StatusOr<std::vector<std::filesystem::path>> ListAuditSegments(
    const std::filesystem::path& folder);

}  // namespace insitu

#endif  // COMMON_AUDIT_AUDIT_LINE_H_
