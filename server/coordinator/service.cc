#include "server/coordinator/service.h"

#include <utility>

#include "absl/time/clock.h"
#include "common/base/errors.h"
#include "common/net/endpoints.h"
#include "common/net/shown_policy.h"
#include "common/net/value_streams.h"
#include "common/program/diagnostics.h"
#include "insitu/v1/coordinator.grpc.pb.h"
#include "server/coordinator/job_status.h"
#include "server/daemon/call_stop.h"

namespace insitu {
namespace {

constexpr absl::Duration kListRefreshTimeout = absl::Seconds(5);

class CoordinatorService : public v1::Coordinator::Service {
 public:
  CoordinatorService(Cluster& cluster, Pool& pool, JobHost& host,
                     Admission& admission, SpillFolder& spill)
      : cluster_(cluster),
        pool_(pool),
        admission_(admission),
        spill_(spill),
        runtime_(host.runtime()),
        sessions_(host.sessions()),
        runner_(host.runner()) {}

  grpc::Status Submit(grpc::ServerContext* call,
                      const v1::SubmitRequest* request,
                      v1::SubmitResponse* response) override {
    const SessionId session = SessionOf(*call, request->session());
    auto submit = [&]() -> absl::Status {
      const Watcher watcher = {*call, admission_.CheckOf(*call)};
      ASSIGN_OR_RETURN(const std::shared_ptr<Job> job,
                       runner_.Start(session, *request, watcher.check));
      return AwaitJob(*job, watcher, absl::Milliseconds(request->wait_ms()),
                      *response->mutable_status());
    };
    return sessions_.FindJob(session, request->job()).ok()
               ? admission_.ContinueWork(*call, submit)
               : admission_.BeginWork(*call, submit);
  }

  grpc::Status Watch(grpc::ServerContext* call, const v1::WatchRequest* request,
                     grpc::ServerWriter<v1::WatchResponse>* stream) override {
    return admission_.ContinueWork(
        *call, [&] { return Follow(*call, *request, *stream); });
  }

  grpc::Status Cancel(grpc::ServerContext* call,
                      const v1::CancelRequest* request,
                      v1::CancelResponse*) override {
    const auto job =
        sessions_.FindJob(SessionOf(*call, request->session()), request->job());
    if (job.ok()) {
      (*job)->stop.Cancel();
      (*job)->delivered = true;  // Its client may never ask again.
    }
    return ToGrpc(job.status());
  }

  grpc::Status Explain(grpc::ServerContext* call,
                       const v1::ExplainRequest* request,
                       v1::ExplainResponse* response) override {
    return admission_.BeginWork(*call, [&] {
      const CallStop stop(*call);
      const absl::Status status =
          runner_.Explain(SessionOf(*call, request->session()), *request,
                          stop.token(), admission_.CheckOf(*call), *response);
      if (!status.ok()) *response->mutable_error() = ToProto(status);
      return absl::OkStatus();
    });
  }

  grpc::Status Upload(grpc::ServerContext* call,
                      grpc::ServerReader<v1::UploadRequest>* stream,
                      v1::UploadResponse*) override {
    return admission_.BeginWork(*call, [&] { return Store(*call, *stream); });
  }

  grpc::Status LoadModel(grpc::ServerContext* call,
                         grpc::ServerReader<v1::LoadModelRequest>* stream,
                         v1::ModelMetadata* response) override {
    return admission_.BeginWork(
        *call, [&] { return StoreModel(*call, *stream, *response); });
  }

  grpc::Status OpenFiles(grpc::ServerContext* call,
                         const v1::OpenFilesRequest* request,
                         v1::OpenFilesResponse* response) override {
    return admission_.BeginWork(*call, [&] {
      const absl::Status status = StoreFiles(*call, *request, *response);
      if (!status.ok()) *response->mutable_error() = ToProto(status);
      return absl::OkStatus();
    });
  }

  grpc::Status ListSites(grpc::ServerContext* call, const v1::ListSitesRequest*,
                         v1::ListSitesResponse* response) override {
    return admission_.MayWait(*call, [&] {
      DescribeSites(CallerOf(*call).principal.value_or(Principal()), *response);
      for (v1::PoolWorker& worker : pool_.Workers(CallerOf(*call).name())) {
        *response->add_pool() = std::move(worker);
      }
      return absl::OkStatus();
    });
  }

  grpc::Status CloseSession(grpc::ServerContext* call,
                            const v1::CloseSessionRequest* request,
                            v1::CloseSessionResponse*) override {
    sessions_.Close(SessionOf(*call, request->session()));
    return grpc::Status::OK;
  }

  grpc::Status Debug(grpc::ServerContext* call, const v1::DebugRequest* request,
                     v1::DebugResponse* response) override {
    return admission_.ContinueWork(*call, [&] {
      return runner_.debugged().Debug(CallerOf(*call).name(), *request,
                                      admission_.CheckOfWaiting(*call),
                                      *response);
    });
  }

  grpc::Status ListPaused(grpc::ServerContext* call,
                          const v1::ListPausedRequest*,
                          v1::ListPausedResponse* response) override {
    runner_.debugged().ListPaused(CallerOf(*call).name(), *response);
    return grpc::Status::OK;
  }

 private:
  void DescribeSites(const Principal& caller, v1::ListSitesResponse& response) {
    std::shared_ptr<const ClusterSnapshot> snapshot = cluster_.Snapshot();
    Strings names;
    for (const auto& [name, unused] : snapshot->sites) names.push_back(name);
    cluster_.Refresh(names, absl::Now() + kListRefreshTimeout);
    // First, so that a site which is listed as online is in the snapshot.
    for (const std::string& name : names) {
      v1::Site& site = *response.add_sites();
      const absl::Status link = cluster_.LinkTo(name).status();
      site.set_name(name);
      site.set_online(link.ok());
      site.set_dials_in(snapshot->sites.at(name).dials_in);
      site.set_problem(link.message());
    }
    snapshot = cluster_.Snapshot();
    for (v1::Site& site : *response.mutable_sites()) {
      for (const auto& entry : snapshot->sites.at(site.name()).datasets) {
        *site.add_datasets() = entry.second;
      }
      HideOtherAnalysts(caller, *site.mutable_datasets());
    }
  }

  absl::Status Follow(grpc::ServerContext& call,
                      const v1::WatchRequest& request,
                      grpc::ServerWriter<v1::WatchResponse>& stream) {
    const SessionId session = SessionOf(call, request.session());
    ASSIGN_OR_RETURN(const std::shared_ptr<Job> job,
                     sessions_.FindJob(session, request.job()));
    ASSIGN_OR_RETURN(const bool was_large,
                     StreamJob(*job, {call, admission_.CheckOf(call)}, stream));
    if (was_large) sessions_.ForgetJob(session, request.job());
    return absl::OkStatus();
  }

  absl::Status Store(grpc::ServerContext& call,
                     grpc::ServerReader<v1::UploadRequest>& stream) {
    v1::UploadRequest first;
    if (!stream.Read(&first)) return PlanError("there is no request");
    ASSIGN_OR_RETURN(ReceivedUpload upload,
                     ReceiveUpload(first, stream, spill_));
    return sessions_.AddUpload(SessionOf(call, first.session()), first.id(),
                               std::move(upload.value), upload.memory_bytes);
  }

  absl::Status StoreFiles(grpc::ServerContext& call,
                          const v1::OpenFilesRequest& request,
                          v1::OpenFilesResponse& response) {
    const SessionId session = SessionOf(call, request.session());
    sessions_.FreeUploads(session, request.frees());
    ASSIGN_OR_RETURN(const absl::Time deadline,
                     DeadlineAfter(request.timeout_ms()));
    const StopToken stop(deadline);
    JobContext context = runner_.ContextOf(session, stop, request.timeout_ms());
    context.check_analyst = admission_.CheckOfWaiting(call);
    ASSIGN_OR_RETURN(const PoolDataRef data, pool_.OpenFiles(request, context));
    RETURN_IF_ERROR(context.keep(request.id(), data));
    for (const ColumnSchema& column : data->columns) {
      ToProto(column, *response.add_columns());
    }
    response.set_rows(data->rows.count);
    return absl::OkStatus();
  }

  absl::Status StoreModel(grpc::ServerContext& call,
                          grpc::ServerReader<v1::LoadModelRequest>& stream,
                          v1::ModelMetadata& metadata) {
    v1::LoadModelRequest first;
    if (!stream.Read(&first)) return PlanError("there is no request");
    ASSIGN_OR_RETURN(const Tensor bytes,
                     ReceiveModelFile(first, [&](v1::LoadModelRequest& next) {
                       return stream.Read(&next);
                     }));
    const ModelFile file = ModelFile::Of(bytes);
    const SessionId session = SessionOf(call, first.session());
    const CallStop stop(call);
    ASSIGN_OR_RETURN(metadata,
                     runtime_.Inspect(file, {session.analyst}, stop.token()));
    RETURN_IF_ERROR(sessions_.AddModel(
        session, runtime_.Bind(file, {session.analyst}), file.size));
    runner_.board().NoteModel(session.analyst, metadata);
    return absl::OkStatus();
  }

  Cluster& cluster_;
  Pool& pool_;
  Admission& admission_;
  SpillFolder& spill_;
  Runtime& runtime_;
  Sessions& sessions_;
  JobRunner& runner_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewCoordinatorService(Cluster& cluster,
                                                     Pool& pool, JobHost& host,
                                                     Admission& admission,
                                                     SpillFolder& spill) {
  return std::make_unique<CoordinatorService>(cluster, pool, host, admission,
                                              spill);
}

}  // namespace insitu
