#ifndef SERVER_WORKER_SERVICES_H_
#define SERVER_WORKER_SERVICES_H_

#include <memory>

#include "grpcpp/impl/service_type.h"
#include "server/worker/site.h"

namespace insitu {

// insitu.v1.Worker. `site` must outlive it.
std::unique_ptr<grpc::Service> NewWorkerService(Site& site);

}  // namespace insitu

#endif  // SERVER_WORKER_SERVICES_H_
