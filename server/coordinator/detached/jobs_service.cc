#include "server/coordinator/detached/jobs_service.h"

#include <utility>

#include "common/base/errors.h"
#include "common/program/diagnostics.h"
#include "insitu/v1/jobs.grpc.pb.h"
#include "server/coordinator/job_status.h"
#include "server/daemon/call_stop.h"

namespace insitu {
namespace {

class JobsService : public v1::Jobs::Service {
 public:
  JobsService(DetachedJobs& jobs, Admission& admission)
      : jobs_(jobs), admission_(admission) {}

  grpc::Status DetachJob(grpc::ServerContext* call,
                         const v1::DetachJobRequest* request,
                         v1::DetachJobResponse* response) override {
    return admission_.BeginWork(*call, [&]() -> absl::Status {
      const CallStop stop(*call);
      absl::StatusOr<v1::JobSummary> job = jobs_.Detach(
          SessionOf(*call, request->submit().session()),
          admission_.CertificatesOf(*call), *request, stop.token());
      // As from a coordinator that drains, so that clients try again.
      if (absl::IsUnavailable(job.status())) return job.status();
      if (job.ok()) {
        *response->mutable_job() = *std::move(job);
      } else {
        *response->mutable_error() = ToProto(job.status());
      }
      return absl::OkStatus();
    });
  }

  grpc::Status ListJobs(grpc::ServerContext* call,
                        const v1::ListJobsRequest* request,
                        v1::ListJobsResponse* response) override {
    return admission_.MayWait(*call, [&]() -> absl::Status {
      const std::string analyst = CallerOf(*call).name();
      if (!request->job().empty()) {
        ASSIGN_OR_RETURN(*response->add_jobs(),
                         jobs_.Describe(analyst, request->job()));
        return absl::OkStatus();
      }
      ASSIGN_OR_RETURN(std::vector<v1::JobSummary> jobs, jobs_.List(analyst));
      for (v1::JobSummary& job : jobs) *response->add_jobs() = std::move(job);
      return absl::OkStatus();
    });
  }

  grpc::Status WatchJob(
      grpc::ServerContext* call, const v1::WatchJobRequest* request,
      grpc::ServerWriter<v1::WatchResponse>* stream) override {
    // It holds up no drain, since its client comes back.
    return admission_.MayWait(*call, [&]() -> absl::Status {
      const Watcher watcher = {*call, admission_.CheckOf(*call)};
      while (true) {
        ASSIGN_OR_RETURN(const DetachedJobs::Found found,
                         jobs_.Find(CallerOf(*call).name(), request->job()));
        if (found.is_final) {
          return StreamJob(*found.job, watcher, *stream).status();
        }
        RETURN_IF_ERROR(StreamProgress(*found.job, watcher, *stream));
      }
    });
  }

  grpc::Status CancelJob(grpc::ServerContext* call,
                         const v1::CancelJobRequest* request,
                         v1::CancelJobResponse* response) override {
    return admission_.MayWait(*call, [&]() -> absl::Status {
      ASSIGN_OR_RETURN(*response->mutable_job(),
                       jobs_.Cancel(CallerOf(*call).name(), request->job()));
      return absl::OkStatus();
    });
  }

  grpc::Status RemoveJob(grpc::ServerContext* call,
                         const v1::RemoveJobRequest* request,
                         v1::RemoveJobResponse*) override {
    return admission_.MayWait(*call, [&]() -> absl::Status {
      return jobs_.Remove(CallerOf(*call).name(), request->job());
    });
  }

 private:
  DetachedJobs& jobs_;
  Admission& admission_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewJobsService(DetachedJobs& jobs,
                                              Admission& admission) {
  return std::make_unique<JobsService>(jobs, admission);
}

}  // namespace insitu
