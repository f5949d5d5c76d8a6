// What the audit log says of requests and answers. Text from peers is bounded
// here, and no element of a tensor gets in.
#ifndef SERVER_WORKER_AUDIT_RECORDS_H_
#define SERVER_WORKER_AUDIT_RECORDS_H_

#include <cstddef>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/audit/audit_line.h"
#include "common/net/security.h"
#include "common/types/value.h"
#include "insitu/v1/link.pb.h"
#include "server/worker/config.h"
#include "server/worker/release_gate.h"

namespace insitu {

// The log has room for a name of this length, which no certificate's exceeds.
inline constexpr size_t kMaxAnalystBytes = 1024;

AuditOpening OpeningOf(const WorkerConfig& config);

// Without the site's hashes. It lists each of `own_datasets` that the request
// names, and a few of any others.
AuditIntent IntentOf(const v1::RunStage& request,
                     const std::set<std::string>& own_datasets);
AuditIntent IntentOf(const Caller& caller, std::string_view call,
                     std::string_view subject);

// "done", "refused" or "failed".
AuditOutcome OutcomeOfStatus(const absl::Status& status);
absl::StatusOr<AuditOutcome> OutcomeOfReleases(
    absl::Span<const Release> releases);
// For a direct call's results. They come of the caller's own values, so they
// get no digest.
AuditOutcome OutcomeOfValues(absl::Span<const Value> values);
AuditOutcome OutcomeOfMissingModels(absl::Span<const std::string> ids);

}  // namespace insitu

#endif  // SERVER_WORKER_AUDIT_RECORDS_H_
