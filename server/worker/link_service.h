#ifndef SERVER_WORKER_LINK_SERVICE_H_
#define SERVER_WORKER_LINK_SERVICE_H_

#include <memory>

#include "grpcpp/impl/service_type.h"
#include "server/worker/relay_target.h"
#include "server/worker/site.h"

namespace insitu {

// insitu.v1.Link, for coordinators that dial this worker. `site` and `relay`
// must outlive it.
std::unique_ptr<grpc::Service> NewWorkerLinkService(Site& site,
                                                    const Security& security,
                                                    RelayTarget& relay);

}  // namespace insitu

#endif  // SERVER_WORKER_LINK_SERVICE_H_
