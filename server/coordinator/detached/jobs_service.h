#ifndef SERVER_COORDINATOR_DETACHED_JOBS_SERVICE_H_
#define SERVER_COORDINATOR_DETACHED_JOBS_SERVICE_H_

#include <memory>

#include "grpcpp/impl/service_type.h"
#include "server/coordinator/admission.h"
#include "server/coordinator/detached/detached_jobs.h"

namespace insitu {

// insitu.v1.Jobs. Both arguments must outlive it.
std::unique_ptr<grpc::Service> NewJobsService(DetachedJobs& jobs,
                                              Admission& admission);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_DETACHED_JOBS_SERVICE_H_
