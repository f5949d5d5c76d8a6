#ifndef SERVER_WORKER_INFERENCE_SERVICE_H_
#define SERVER_WORKER_INFERENCE_SERVICE_H_

#include <memory>

#include "grpcpp/impl/service_type.h"
#include "server/worker/site.h"

namespace insitu {

// inference.GRPCInferenceService, on the site's models and the caller's own
// values. `site` must outlive it.
std::unique_ptr<grpc::Service> NewInferenceService(Site& site);

}  // namespace insitu

#endif  // SERVER_WORKER_INFERENCE_SERVICE_H_
