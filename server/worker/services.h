#ifndef SERVER_WORKER_SERVICES_H_
#define SERVER_WORKER_SERVICES_H_

#include <memory>

#include "grpcpp/impl/service_type.h"
#include "server/worker/site.h"

namespace insitu {

// insitu.v1.Worker and insitu.v1.Link. `site` must outlive them.
std::unique_ptr<grpc::Service> NewWorkerService(Site& site);
std::unique_ptr<grpc::Service> NewLinkService(Site& site);

}  // namespace insitu

#endif  // SERVER_WORKER_SERVICES_H_
