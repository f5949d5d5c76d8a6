#ifndef SERVER_COORDINATOR_SERVICE_H_
#define SERVER_COORDINATOR_SERVICE_H_

#include <memory>

#include "common/net/security.h"
#include "grpcpp/impl/service_type.h"
#include "server/coordinator/cluster.h"
#include "server/coordinator/config.h"
#include "server/coordinator/pool/pool.h"
#include "server/daemon/work_gate.h"

namespace insitu {

// insitu.v1.Coordinator. `cluster`, `pool` and `work` must outlive it. Its
// destructor cancels the jobs that still run, and waits for them.
std::unique_ptr<grpc::Service> NewCoordinatorService(
    Cluster& cluster, Pool& pool, WorkGate& work, const Security& security,
    const CoordinatorConfig& config);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_SERVICE_H_
