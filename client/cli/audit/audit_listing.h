// What `insitu audit show` prints. Both stream, skip the lines that are not
// intact records, and then fail with the place of the first.
#ifndef CLIENT_CLI_AUDIT_AUDIT_LISTING_H_
#define CLIENT_CLI_AUDIT_AUDIT_LISTING_H_

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/audit/audit_reader.h"

namespace insitu::cli {

struct AuditFilter {
  std::optional<std::string> analyst;
  std::optional<std::string> dataset;
  absl::Time since = absl::InfinitePast();
};

// Each request with its outcome, in the order in which they ended.
absl::Status ShowAuditedRequests(AuditReader& reader, const AuditFilter& filter,
                                 bool as_json);

// The text of the stage whose hash starts with `digits`.
absl::Status ShowAuditedStage(AuditReader& reader, const std::string& digits,
                              bool as_json);

}  // namespace insitu::cli

#endif  // CLIENT_CLI_AUDIT_AUDIT_LISTING_H_
