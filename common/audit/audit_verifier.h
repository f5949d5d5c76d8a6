#ifndef COMMON_AUDIT_AUDIT_VERIFIER_H_
#define COMMON_AUDIT_AUDIT_VERIFIER_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "common/audit/audit_line.h"
#include "common/audit/audit_reader.h"

namespace insitu {

// Hashes that were noted outside the log. Either may be empty.
struct AuditAnchors {
  // That of the record before the first one, if older segments are gone.
  std::string after;
  // One that the chain must hold.
  std::string head;
};

struct AuditSummary {
  uint64_t records = 0;
  AuditHead head;
  uint64_t torn = 0;  // Torn lines that the chain notes.
  // Bytes after the last line break, which the chain does not note yet.
  uint64_t unfinished_bytes = 0;
};

// Follows the chain to its end. An error names the first bad line, and says
// whether records were edited, removed, reordered or inserted there.
absl::StatusOr<AuditSummary> VerifyAuditLog(AuditReader& reader,
                                            const AuditAnchors& anchors = {});

}  // namespace insitu

#endif  // COMMON_AUDIT_AUDIT_VERIFIER_H_
