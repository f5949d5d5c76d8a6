#ifndef SERVER_WORKER_SITE_AUDIT_H_
#define SERVER_WORKER_SITE_AUDIT_H_

#include "absl/status/status.h"
#include "server/worker/config.h"

namespace insitu {

// What the site writes to its audit log. Thread-safe.
class SiteAudit {
 public:
  explicit SiteAudit(const WorkerConfig&) {}

  absl::Status Open() { return absl::OkStatus(); }
};

}  // namespace insitu

#endif  // SERVER_WORKER_SITE_AUDIT_H_
