#ifndef SERVER_COORDINATOR_SERVICE_H_
#define SERVER_COORDINATOR_SERVICE_H_

#include <memory>

#include "grpcpp/impl/service_type.h"
#include "server/coordinator/admission.h"
#include "server/coordinator/job_host.h"
#include "server/coordinator/pool/pool.h"
#include "server/coordinator/uploads.h"

namespace insitu {

// insitu.v1.Coordinator. All arguments must outlive it, and `spill` the host.
std::unique_ptr<grpc::Service> NewCoordinatorService(Cluster& cluster,
                                                     Pool& pool, JobHost& host,
                                                     Admission& admission,
                                                     SpillFolder& spill);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_SERVICE_H_
