#include "client/cpp/rpc/coordinator_client.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "client/cpp/rpc/connection.h"
#include "client/cpp/rpc/job_options.h"
#include "client/cpp/rpc/job_watch.h"
#include "client/cpp/rpc/outages.h"
#include "client/cpp/rpc/session_state.h"
#include "common/program/diagnostics.h"
#include "common/program/value_codec.h"
#include "insitu/v1/coordinator.grpc.pb.h"
#include "insitu/v1/jobs.grpc.pb.h"

namespace insitu::sdk::internal {
namespace {

// How long Submit waits for a job before the client turns to Watch.
constexpr absl::Duration kSubmitWait = absl::Seconds(5);
constexpr absl::Duration kFarewellTimeout = absl::Seconds(2);

// It is not repeated, since a coordinator that died may have finished it first.
absl::Status WriteIsInDoubt(const absl::Status& cause) {
  return absl::UnavailableError(absl::StrCat(
      cause.message(), ". Look at the folder before you write again"));
}

class GrpcCoordinator final : public CoordinatorClient {
 public:
  GrpcCoordinator(std::unique_ptr<Connection> connection,
                  bool secure_aggregation)
      : connection_(std::move(connection)),
        secure_aggregation_(secure_aggregation),
        session_(*connection_) {}
  ~GrpcCoordinator() override {
    // A forked child that exits must not end its parent's session.
    if (session_.is_used() && getpid() == owner_) {
      Close({absl::Now() + kFarewellTimeout}).IgnoreError();
    }
  }

  absl::Status Close(const CallLimits& limits) {
    v1::CloseSessionRequest request;
    request.set_session(session_.name());
    return connection_->Ask(&Stub::CloseSession, request, limits).status();
  }

  Connection& connection() override { return *connection_; }

  absl::StatusOr<v1::ListSitesResponse> ListSites() override {
    return Outages({}).Outlast([&] {
      return connection_->Ask(&Stub::ListSites, v1::ListSitesRequest());
    });
  }

  absl::StatusOr<v1::ListPausedResponse> ListPaused() override {
    return connection_->Ask(&Stub::ListPaused, v1::ListPausedRequest());
  }

  absl::StatusOr<v1::DebugResponse> Debug(
      const v1::DebugRequest& request) override {
    return connection_->Ask(&Stub::Debug, request,
                            {absl::Now() + kWorkTimeout});
  }

  absl::StatusOr<JobResults> Run(const Job& job,
                                 const RunOptions& options) override {
    ASSIGN_OR_RETURN(const CallLimits limits, CallLimits::Of(options));
    if (job.persisted != nullptr) {
      session_.holdings().AddId(job.persisted, session_.NewId(),
                                /*can_be_sent_again=*/false);
    }
    ASSIGN_OR_RETURN(
        JobResults results,
        Mending(job, limits, [&](v1::Program program, Outages& outages) {
          v1::SubmitRequest request =
              RequestFor(job, options, std::move(program));
          request.set_job(absl::StrCat(session_.NewId()));
          return RunOnce(request, options, limits, outages);
        }));
    RETURN_IF_ERROR(CheckCount(
        job.procedure ? results.report.procedure().result_names_size()
                      : job.program.outputs_size(),
        std::ssize(results.values)));
    return results;
  }

  absl::StatusOr<v1::JobSummary> Detach(const Job& job,
                                        v1::DetachJobRequest request,
                                        const RunOptions& options) override {
    ASSIGN_OR_RETURN(const CallLimits limits, CallLimits::Of(options));
    const std::string name = "job-" + RandomHex(2);
    auto attempt = [&](v1::Program program,
                       Outages& outages) -> absl::StatusOr<v1::JobSummary> {
      v1::SubmitRequest& submit = *request.mutable_submit();
      submit = RequestFor(job, options, std::move(program));
      submit.set_job(name);
      ASSIGN_OR_RETURN(v1::DetachJobResponse response, outages.Outlast([&] {
        submit.set_timeout_ms(limits.TimeoutMs());
        return connection_->Ask(&v1::Jobs::Stub::DetachJob, request, limits);
      }));
      if (response.has_error()) return FromProto(response.error());
      return std::move(*response.mutable_job());
    };
    return Mending(job, limits, attempt);
  }

  absl::StatusOr<v1::ExplainResponse> Explain(
      const Job& job, bool types_only, const RunOptions& options) override {
    ASSIGN_OR_RETURN(const CallLimits limits, CallLimits::Of(options));
    auto attempt =
        [&](v1::Program program,
            Outages& outages) -> absl::StatusOr<v1::ExplainResponse> {
      v1::ExplainRequest request;
      request.set_session(session_.name());
      request.set_types_only(types_only);
      request.set_stacks(job.explains_stacks);
      if (options.check_numerics) program.set_check_numerics(true);
      *request.mutable_program() = std::move(program);
      ASSIGN_OR_RETURN(v1::ExplainResponse response, outages.Outlast([&] {
        return connection_->Ask(&Stub::Explain, request, limits);
      }));
      if (response.has_error()) return FromProto(response.error());
      RETURN_IF_ERROR(
          CheckCount(job.program.outputs_size(), response.outputs_size()));
      return response;
    };
    return Mending(job, limits, attempt);
  }

  absl::StatusOr<std::shared_ptr<const ModelFile>> LoadModel(
      std::string onnx, const RunOptions& options) override {
    ASSIGN_OR_RETURN(const CallLimits limits, CallLimits::Of(options));
    ASSIGN_OR_RETURN(v1::ModelMetadata metadata, Outages(limits).Outlast([&] {
      return session_.SendModel(onnx, limits);
    }));
    auto model =
        std::make_shared<const ModelFile>(std::move(onnx), std::move(metadata));
    session_.holdings().AddModel(model);
    return model;
  }

 private:
  using Stub = v1::Coordinator::Stub;

  static absl::Status CheckCount(int expected, int64_t results) {
    if (results == expected) return absl::OkStatus();
    return absl::InternalError("the coordinator left out a result");
  }

  // Makes the attempt again with what the coordinator has lost, as it does when
  // it restarts or a lease ends.
  template <typename Attempt>
  std::invoke_result_t<Attempt, v1::Program, Outages&> Mending(
      const Job& job, const CallLimits& limits, Attempt attempt) {
    Outages outages(limits);
    // Each outage since then may have been another restart.
    for (int64_t doubted_at = -1;; doubted_at = outages.count()) {
      const uint64_t epoch = session_.holdings().epoch();
      ASSIGN_OR_RETURN(v1::Program program, outages.Outlast([&] {
        return session_.Prepare(job, limits);
      }));
      if (secure_aggregation_) program.set_secure_aggregation(true);
      auto result = attempt(std::move(program), outages);
      if (!absl::IsNotFound(result.status())) return result;
      if (doubted_at == outages.count()) {
        const bool reads_persisted = std::ranges::any_of(
            job.pool_data,
            [](const auto& each) { return !each.second->files; });
        if (reads_persisted) return PersistedValueIsGone();
        return result;
      }
      session_.holdings().Doubt(epoch);
    }
  }

  v1::SubmitRequest RequestFor(const Job& job, const RunOptions& options,
                               v1::Program program) {
    v1::SubmitRequest request;
    request.set_session(session_.name());
    *request.mutable_program() = std::move(program);
    WriteJobOptions(job, options, request);
    session_.holdings().TakeFrees(request);
    return request;
  }

  absl::StatusOr<JobResults> RunOnce(v1::SubmitRequest& request,
                                     const RunOptions& options,
                                     const CallLimits& limits,
                                     Outages& outages) {
    if (options.on_progress == nullptr)
      request.set_wait_ms(absl::ToInt64Milliseconds(kSubmitWait));
    // The same request again rejoins its job, or starts it if it was lost.
    absl::StatusOr<JobResults> results =
        outages.Outlast([&] { return Follow(request, options, limits); });
    if (!results.ok()) Cancel(request.job());
    RETURN_IF_ERROR(results.status());
    RETURN_IF_ERROR(CheckOptionsWereKnown(request, results->report));
    return results;
  }

  absl::StatusOr<JobResults> Follow(v1::SubmitRequest& request,
                                    const RunOptions& options,
                                    CallLimits limits) {
    request.set_timeout_ms(limits.TimeoutMs());
    limits.deadline += kGrace;
    const CallLimits short_call = {
        std::min(limits.deadline, absl::Now() + kSubmitWait + kQueryTimeout),
        limits.stop};
    const bool writes = request.program().sink().has_write_parquet();
    auto response = connection_->Ask(&Stub::Submit, request, short_call);
    if (writes && OutageOf(response.status()) == Outage::kCutOff)
      return WriteIsInDoubt(response.status());
    RETURN_IF_ERROR(response.status());
    v1::JobStatus& status = *response->mutable_status();
    if (status.state() == v1::JOB_STATE_SUCCEEDED) {
      ASSIGN_OR_RETURN(
          ValueReader reader,
          ValueReader::Start(std::move(*status.mutable_results())));
      if (!reader.needs_chunks()) {
        ASSIGN_OR_RETURN(auto values, std::move(reader).Finish());
        return JobResults{std::move(values),
                          std::move(*status.mutable_report())};
      }
    } else if (status.state() != v1::JOB_STATE_RUNNING) {
      return FromProto(status.error());
    }
    v1::WatchRequest watch;
    watch.set_session(session_.name());
    watch.set_job(request.job());
    Connection::Call call(*connection_, limits);
    Stub stub(call.channel());
    auto results = ReadToEnd(call, *stub.Watch(call.context(), watch), options);
    if (writes && (OutageOf(results.status()) != Outage::kNone ||
                   absl::IsNotFound(results.status()))) {
      return WriteIsInDoubt(results.status());
    }
    return results;
  }

  void Cancel(const std::string& job) {
    v1::CancelRequest request;
    request.set_session(session_.name());
    request.set_job(job);
    connection_->Ask(&Stub::Cancel, request, {absl::Now() + kFarewellTimeout})
        .IgnoreError();
  }

  const std::unique_ptr<Connection> connection_;
  const bool secure_aggregation_;
  const pid_t owner_ = getpid();
  SessionState session_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<CoordinatorClient>> CoordinatorClient::Connect(
    std::string_view address, const ConnectOptions& options,
    const std::stop_token& stop) {
  if (!options.site.empty()) {
    return PlanError(
        "`site` is for connecting to one worker; in a session, a table chooses "
        "its sites");
  }
  ASSIGN_OR_RETURN(auto connection,
                   Connection::Open(address, {Role::kCoordinator}, options,
                                    v1::Coordinator::service_full_name()));
  auto client = std::make_unique<GrpcCoordinator>(std::move(connection),
                                                  options.secure_aggregation);
  // Closing a session that has not started does nothing, and only a coordinator
  // answers it.
  RETURN_IF_ERROR(client->Close({.stop = stop}));
  return client;
}

}  // namespace insitu::sdk::internal
