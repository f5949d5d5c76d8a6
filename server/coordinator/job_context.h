#ifndef SERVER_COORDINATOR_JOB_CONTEXT_H_
#define SERVER_COORDINATOR_JOB_CONTEXT_H_

#include <cstdint>
#include <functional>
#include <string>

#include "absl/time/clock_interface.h"
#include "common/base/stop_token.h"
#include "common/ops/model.h"
#include "server/coordinator/cluster.h"

namespace insitu {

// Fails once a certificate has expired or been revoked. Cheap.
using CertificateCheck = std::function<absl::Status()>;

// What a job needs of its surroundings.
struct JobContext {
  Cluster& cluster;
  absl::Clock& clock;
  const StopToken& stop;
  std::string session;
  uint64_t job = 0;
  // How long a site may be offline before the job fails.
  absl::Duration site_wait;
  // From the caller's certificate; empty in plain text.
  std::string analyst;
  // If set, it stands in for the scheduler's.
  ModelFactory models;
  // Sites know only the name, so it is for the job to stop asking them.
  CertificateCheck check_analyst = absl::OkStatus;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_JOB_CONTEXT_H_
