// insitu jobs.
#include <limits>
#include <memory>
#include <utility>

#include "absl/time/clock.h"
#include "client/cli/commands.h"
#include "client/cli/interrupt.h"
#include "client/cli/job_listings.h"
#include "client/cli/progress_line.h"
#include "client/cli/results.h"
#include "client/cli/text.h"
#include "client/cpp/lazy/conversions.h"
#include "client/cpp/rpc/coordinator_client.h"
#include "client/cpp/rpc/job_watch.h"
#include "client/cpp/rpc/outages.h"
#include "common/base/errors.h"
#include "insitu/v1/jobs.grpc.pb.h"

namespace insitu::cli {
namespace {

using sdk::internal::CallLimits;
using sdk::internal::Outages;

// One of the analyst's detached jobs, or all of them. Ctrl-C ends its calls,
// and no job.
class JobsClient {
 public:
  using Stub = v1::Jobs::Stub;

  absl::Status Connect(const CommonOptions& common, const std::string& name) {
    RETURN_IF_ERROR(sdk::internal::CheckUtf8(name));
    name_ = name;
    ASSIGN_OR_RETURN(
        client_, sdk::internal::CoordinatorClient::Connect(
                     common.coordinator, common.connect, interrupt_.token()));
    return absl::OkStatus();
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Ask(grpc::Status (Stub::*method)(
      grpc::ClientContext*, const Request&, Response*)) {
    Request request;
    request.set_job(name_);
    const CallLimits limits = {.stop = interrupt_.token()};
    Outages outages(limits);
    auto response = outages.Outlast(
        [&] { return client_->connection().Ask(method, request, limits); });
    was_repeated_ = outages.count() > 0;
    return response;
  }
  bool was_repeated() const { return was_repeated_; }

  absl::StatusOr<v1::JobSummary> Describe() {
    ASSIGN_OR_RETURN(v1::ListJobsResponse list, Ask(&Stub::ListJobs));
    if (list.jobs_size() == 1) return std::move(*list.mutable_jobs(0));
    return absl::InternalError("the coordinator did not describe the job");
  }

  // Waits out every outage, since watching cannot be their cause.
  absl::StatusOr<sdk::internal::JobResults> Wait(absl::Duration timeout) {
    ProgressLine line;
    sdk::RunOptions options = {.timeout = timeout, .stop = interrupt_.token()};
    options.on_progress = line.Listener();
    ASSIGN_OR_RETURN(const CallLimits limits, CallLimits::Of(options));
    v1::WatchJobRequest request;
    request.set_job(name_);
    auto results =
        Outages(limits, std::numeric_limits<int64_t>::max()).Outlast([&] {
          sdk::internal::Connection::Call call(client_->connection(), limits);
          Stub stub(call.channel());
          return ReadToEnd(call, *stub.WatchJob(call.context(), request),
                           options);
        });
    if (results.ok()) return results;
    if (limits.stop.stop_requested()) {
      return absl::CancelledError(
          "stopped waiting; `insitu jobs cancel` would end the job");
    }
    if (absl::IsDeadlineExceeded(results.status()) &&
        absl::Now() >= limits.deadline) {
      return absl::DeadlineExceededError(
          "the result has not come within the timeout; the job goes on");
    }
    return results;
  }

 private:
  const Interrupt interrupt_;
  std::string name_;
  bool was_repeated_ = false;  // The last request.
  std::unique_ptr<sdk::internal::CoordinatorClient> client_;
};

}  // namespace

absl::Status JobsList(const CommonOptions& common) {
  JobsClient client;
  RETURN_IF_ERROR(client.Connect(common, ""));
  ASSIGN_OR_RETURN(const v1::ListJobsResponse list,
                   client.Ask(&JobsClient::Stub::ListJobs));
  return common.json ? PrintJson(list) : Print(JobsTable(list));
}

absl::Status JobsShow(const CommonOptions& common, const std::string& name) {
  JobsClient client;
  RETURN_IF_ERROR(client.Connect(common, name));
  ASSIGN_OR_RETURN(const v1::JobSummary job, client.Describe());
  return common.json ? PrintJson(job) : Print(JobText(job));
}

absl::Status JobsWait(const CommonOptions& common, const std::string& name,
                      const WaitOptions& options) {
  RETURN_IF_ERROR(PrepareDelivery(options.job));
  Results results;
  {
    JobsClient client;
    RETURN_IF_ERROR(client.Connect(common, name));
    const auto& seconds = options.job.timeout_seconds;
    ASSIGN_OR_RETURN(sdk::internal::JobResults outcome,
                     client.Wait(seconds ? absl::Seconds(*seconds)
                                         : sdk::internal::kLongestTimeout));
    ASSIGN_OR_RETURN(const v1::JobSummary job, client.Describe());
    results = {{job.result_names().begin(), job.result_names().end()},
               std::move(outcome.values),
               std::move(outcome.report)};
  }
  if (results.names.size() != results.values.size()) {
    return absl::InternalError("the coordinator left out a result");
  }
  RETURN_IF_ERROR(Deliver(results, options.job, common.json));
  return WriteManifest(*results.report, options.manifest);
}

absl::Status JobsCancel(const CommonOptions& common, const std::string& name) {
  JobsClient client;
  RETURN_IF_ERROR(client.Connect(common, name));
  ASSIGN_OR_RETURN(const v1::CancelJobResponse response,
                   client.Ask(&JobsClient::Stub::CancelJob));
  const v1::JobSummary& job = response.job();
  if (common.json) return PrintJson(job);
  return Print(absl::StrCat(Printable(name),
                            job.cancelled() ? " is " : " had already ",
                            JobStateText(job), "\n"));
}

absl::Status JobsRemove(const CommonOptions& common, const std::string& name) {
  JobsClient client;
  RETURN_IF_ERROR(client.Connect(common, name));
  absl::Status removed = client.Ask(&JobsClient::Stub::RemoveJob).status();
  if (!removed.ok() && !(absl::IsNotFound(removed) && client.was_repeated()))
    return removed;
  return common.json ? PrintJson(v1::RemoveJobResponse()) : absl::OkStatus();
}

}  // namespace insitu::cli
