#ifndef SERVER_COORDINATOR_SERVICE_H_
#define SERVER_COORDINATOR_SERVICE_H_

#include <memory>

#include "absl/time/time.h"
#include "common/net/security.h"
#include "grpcpp/impl/service_type.h"
#include "server/coordinator/cluster.h"
#include "server/runtime/runtime_limits.h"

namespace insitu {

// insitu.v1.Coordinator. `cluster` must outlive it. Its destructor cancels the
// jobs that still run, and waits for them.
std::unique_ptr<grpc::Service> NewCoordinatorService(
    Cluster& cluster, const Security& security,
    absl::Duration default_site_wait, const RuntimeLimits& limits);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_SERVICE_H_
