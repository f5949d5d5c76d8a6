#include "client/cpp/rpc/coordinator_client.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <random>
#include <set>
#include <utility>

#include "absl/log/log.h"
#include "absl/strings/escaping.h"
#include "client/cpp/lazy/conversions.h"
#include "client/cpp/rpc/connection.h"
#include "client/cpp/rpc/holdings.h"
#include "client/cpp/rpc/job_options.h"
#include "common/net/value_streams.h"
#include "common/program/diagnostics.h"
#include "insitu/v1/coordinator.grpc.pb.h"

namespace insitu::sdk::internal {
namespace {

// How long Submit waits for a job before the client turns to Watch.
constexpr absl::Duration kSubmitWait = absl::Seconds(5);
// How long a call outlasts its job, so that the coordinator can say which site
// was late.
constexpr absl::Duration kGrace = absl::Seconds(5);
constexpr absl::Duration kFarewellTimeout = absl::Seconds(2);
// Referring to an upload takes about as many bytes, so it would save none.
constexpr int64_t kAlwaysInlineBytes = 16;
// Pool workers keep the partitions of an upload, but are sent an inline array
// for each job.
constexpr int64_t kMostInlineScatteredBytes = 64 << 10;

std::string NewSessionName() {
  std::random_device random;
  std::string name;
  for (int word = 0; word < 4; ++word) {
    absl::StrAppend(&name, absl::Hex(random(), absl::kZeroPad8));
  }
  return name;
}

int64_t InlineBytes(const insitu::Value& value) {
  const auto* tensor = value.As<insitu::Tensor>();
  return tensor != nullptr ? WireBytes(*tensor) : MemoryBytes(value);
}

std::set<uint64_t> ScatteredIds(const v1::Program& program) {
  std::set<uint64_t> ids;
  for (const v1::Instruction& instruction : program.instructions()) {
    if (instruction.op().name() != "pool.scatter") continue;
    ids.insert(instruction.inputs().begin(), instruction.inputs().end());
  }
  return ids;
}

// `limits` have no grace yet.
int64_t RemainingMs(const CallLimits& limits) {
  return std::max<int64_t>(
      1, absl::ToInt64Milliseconds(limits.deadline - absl::Now()));
}

absl::Status PersistedValueIsGone() {
  return absl::UnavailableError(
      "a persisted value is another session's, or the coordinator has lost "
      "it; persist it again");
}

void Announce(const v1::Pause& pause) {
  LOG(WARNING) << absl::Utf8SafeCHexEscape(absl::StrCat(
      pause.job(), " is paused at ", pause.line(), ": ", pause.reason(),
      ". Attach with `insitu debug ", pause.job(), "`. It ends after ",
      static_cast<double>(pause.limit_ms()) / 1000, " s without a command."));
}

class GrpcCoordinator final : public CoordinatorClient {
 public:
  GrpcCoordinator(std::unique_ptr<Connection> connection,
                  bool secure_aggregation)
      : connection_(std::move(connection)),
        secure_aggregation_(secure_aggregation) {}
  ~GrpcCoordinator() override {
    // A forked child that exits must not end its parent's session.
    if (is_used_ && getpid() == owner_) {
      Close({absl::Now() + kFarewellTimeout}).IgnoreError();
    }
  }

  absl::Status Close(const CallLimits& limits) {
    v1::CloseSessionRequest request;
    request.set_session(session_);
    return connection_->Ask(&Stub::CloseSession, request, limits).status();
  }

  absl::StatusOr<v1::ListSitesResponse> ListSites() override {
    return connection_->Ask(&Stub::ListSites, v1::ListSitesRequest());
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
      holdings_.AddId(job.persisted, ++last_id_, /*can_be_sent_again=*/false);
    }
    ASSIGN_OR_RETURN(JobResults results, OnceMoreIfLost(job, [&] {
                       return RunOnce(job, options, limits);
                     }));
    RETURN_IF_ERROR(CheckCount(
        job.procedure ? results.report.procedure().result_names_size()
                      : job.program.outputs_size(),
        std::ssize(results.values)));
    return results;
  }

  absl::StatusOr<v1::ExplainResponse> Explain(
      const Job& job, bool types_only, const RunOptions& options) override {
    ASSIGN_OR_RETURN(const CallLimits limits, CallLimits::Of(options));
    return OnceMoreIfLost(job, [&]() -> absl::StatusOr<v1::ExplainResponse> {
      v1::ExplainRequest request;
      request.set_session(session_);
      request.set_types_only(types_only);
      ASSIGN_OR_RETURN(*request.mutable_program(),
                       Prepare(job, options.timeout.has_value(), limits));
      if (options.check_numerics) {
        request.mutable_program()->set_check_numerics(true);
      }
      request.set_stacks(job.explains_stacks);
      ASSIGN_OR_RETURN(v1::ExplainResponse response,
                       connection_->Ask(&Stub::Explain, request, limits));
      if (response.has_error()) return FromProto(response.error());
      RETURN_IF_ERROR(
          CheckCount(job.program.outputs_size(), response.outputs_size()));
      return response;
    });
  }

  absl::StatusOr<std::shared_ptr<const ModelFile>> LoadModel(
      std::string onnx, const RunOptions& options) override {
    ASSIGN_OR_RETURN(const CallLimits limits, CallLimits::Of(options));
    ASSIGN_OR_RETURN(v1::ModelMetadata metadata, SendModel(onnx, limits));
    auto model =
        std::make_shared<const ModelFile>(std::move(onnx), std::move(metadata));
    holdings_.AddModel(model);
    return model;
  }

 private:
  using Stub = v1::Coordinator::Stub;

  static absl::Status CheckCount(int expected, int64_t results) {
    if (results == expected) return absl::OkStatus();
    return absl::InternalError("the coordinator left out a result");
  }

  // A coordinator loses a session when it restarts, or after an idle hour.
  template <typename Attempt>
  std::invoke_result_t<Attempt> OnceMoreIfLost(const Job& job,
                                               Attempt attempt) {
    const uint64_t epoch = holdings_.epoch();
    auto result = attempt();
    if (!absl::IsNotFound(result.status())) return result;
    holdings_.Doubt(epoch);
    result = attempt();
    const bool reads_persisted = std::ranges::any_of(
        job.pool_data, [](const auto& entry) { return !entry.second->files; });
    if (absl::IsNotFound(result.status()) && reads_persisted) {
      return PersistedValueIsGone();
    }
    return result;
  }

  absl::StatusOr<v1::ModelMetadata> SendModel(std::string_view onnx,
                                              const CallLimits& limits) {
    is_used_ = true;
    v1::LoadModelRequest request;
    request.set_session(session_);
    return connection_->SendModel<Stub>(std::move(request), onnx, limits);
  }

  absl::StatusOr<uint64_t> Upload(const Holdings::Constant& constant,
                                  bool is_scattered, const CallLimits& limits) {
    if (const auto known = holdings_.FindId(constant)) return *known;
    v1::UploadRequest first;
    first.set_session(session_);
    first.set_id(++last_id_);
    first.set_scattered(is_scattered);
    ValueWriter writer;
    RETURN_IF_ERROR(writer.Add(*constant, *first.mutable_value()));
    Connection::Call call(*connection_, limits);
    Stub stub(call.channel());
    v1::UploadResponse response;
    const auto stream = stub.Upload(call.context(), &response);
    // If a write fails, Finish tells why.
    if (WriteValues(first, writer, *stream).ok()) stream->WritesDone();
    RETURN_IF_ERROR(call.Outcome(stream->Finish()));
    holdings_.AddId(constant, first.id());
    return first.id();
  }

  absl::StatusOr<uint64_t> Open(const std::shared_ptr<const PoolData>& data,
                                bool has_timeout, CallLimits limits) {
    if (const auto known = holdings_.FindId(data)) return *known;
    if (!data->files) return PersistedValueIsGone();
    v1::OpenFilesRequest request = *data->files;
    request.set_session(session_);
    request.set_id(++last_id_);
    if (has_timeout) request.set_timeout_ms(RemainingMs(limits));
    limits.deadline += kGrace;
    ASSIGN_OR_RETURN(const v1::OpenFilesResponse response,
                     connection_->Ask(&Stub::OpenFiles, request, limits));
    if (response.has_error()) return FromProto(response.error());
    holdings_.AddId(data, request.id());
    return request.id();
  }

  absl::Status WritePoolIds(const Job& job, bool has_timeout,
                            const CallLimits& limits, v1::Program& program) {
    for (const auto& [position, data] : job.pool_data) {
      ASSIGN_OR_RETURN(const uint64_t id, Open(data, has_timeout, limits));
      ASSIGN_OR_RETURN(
          const v1::Instruction with_id,
          ToInstruction("pool.data", {{"id", static_cast<int64_t>(id)}}));
      *program.mutable_instructions(position)->mutable_op() = with_id.op();
      program.add_pool_data(id);
    }
    if (job.persisted != nullptr) {
      const uint64_t id = holdings_.FindId(job.persisted).value_or(0);
      program.mutable_sink()->mutable_persist()->set_id(id);
    }
    return absl::OkStatus();
  }

  // Sends what the coordinator lacks. The smallest constants ride in the
  // program.
  absl::StatusOr<v1::Program> Prepare(const Job& job, bool has_timeout,
                                      const CallLimits& limits) {
    is_used_ = true;
    for (const Holdings::Model& model : job.models) {
      if (!holdings_.HasModel(model)) {
        RETURN_IF_ERROR(SendModel(model->onnx, limits).status());
      }
      holdings_.AddModel(model);
    }
    v1::Program program = job.program;
    if (secure_aggregation_) program.set_secure_aggregation(true);
    RETURN_IF_ERROR(WritePoolIds(job, has_timeout, limits, program));
    const std::set<uint64_t> scattered = ScatteredIds(program);
    std::vector<std::pair<int64_t, int>> by_size;
    for (int i = 0; i < program.constants_size(); ++i) {
      const auto found = job.constants.find(program.constants(i).id());
      if (found == job.constants.end()) continue;
      by_size.emplace_back(InlineBytes(*found->second), i);
    }
    std::ranges::sort(by_size);
    int64_t budget = kChunkBytes;
    for (const auto& [bytes, position] : by_size) {
      v1::Constant& constant = *program.mutable_constants(position);
      const Holdings::Constant& value = job.constants.at(constant.id());
      const bool is_scattered = scattered.contains(constant.id());
      const int64_t most =
          is_scattered ? std::min(budget, kMostInlineScatteredBytes) : budget;
      if (bytes <= std::max(most, kAlwaysInlineBytes)) {
        budget -= bytes;
        RETURN_IF_ERROR(ValueWriter().Add(*value, *constant.mutable_value()));
      } else {
        ASSIGN_OR_RETURN(const uint64_t id,
                         Upload(value, is_scattered, limits));
        constant.set_uploaded(id);
      }
    }
    return program;
  }

  absl::StatusOr<JobResults> RunOnce(const Job& job, const RunOptions& options,
                                     CallLimits limits) {
    const bool has_timeout = options.timeout.has_value();
    v1::SubmitRequest request;
    request.set_session(session_);
    request.set_job(absl::StrCat(++last_id_));
    if (options.on_progress == nullptr)
      request.set_wait_ms(absl::ToInt64Milliseconds(kSubmitWait));
    ASSIGN_OR_RETURN(*request.mutable_program(),
                     Prepare(job, has_timeout, limits));
    WriteJobOptions(job, options, request);
    if (has_timeout) request.set_timeout_ms(RemainingMs(limits));
    holdings_.TakeFrees(request);
    limits.deadline += kGrace;

    v1::JobStatus status;
    absl::StatusOr<std::vector<insitu::Value>> values =
        Follow(request, options, limits, status);
    if (!values.ok()) {
      Cancel(request.job());
      return values.status();
    }
    if (status.state() != v1::JOB_STATE_SUCCEEDED) {
      return FromProto(status.error());
    }
    RETURN_IF_ERROR(CheckOptionsWereKnown(request, status.report()));
    return JobResults{*std::move(values), std::move(*status.mutable_report())};
  }

  // Leaves the job's last status, without its results, in `status`.
  absl::StatusOr<std::vector<insitu::Value>> Follow(
      const v1::SubmitRequest& request, const RunOptions& options,
      const CallLimits& limits, v1::JobStatus& status) {
    const CallLimits short_call = {
        std::min(limits.deadline, absl::Now() + kSubmitWait + kQueryTimeout),
        limits.stop};
    ASSIGN_OR_RETURN(v1::SubmitResponse response,
                     connection_->Ask(&Stub::Submit, request, short_call));
    status = std::move(*response.mutable_status());
    if (status.state() != v1::JOB_STATE_RUNNING) {
      ASSIGN_OR_RETURN(
          ValueReader reader,
          ValueReader::Start(std::move(*status.mutable_results())));
      if (!reader.needs_chunks()) return std::move(reader).Finish();
    }
    return Watch(request.job(), options, limits, status);
  }

  absl::StatusOr<std::vector<insitu::Value>> Watch(const std::string& job,
                                                   const RunOptions& options,
                                                   const CallLimits& limits,
                                                   v1::JobStatus& status) {
    v1::WatchRequest request;
    request.set_session(session_);
    request.set_job(job);
    Connection::Call call(*connection_, limits);
    Stub stub(call.channel());
    const auto stream = stub.Watch(call.context(), request);
    absl::StatusOr<std::vector<insitu::Value>> values = absl::UnavailableError(
        "the coordinator stopped reporting before the job ended");
    for (v1::WatchResponse event; stream->Read(&event);) {
      status = std::move(*event.mutable_status());
      if (status.has_pause()) Announce(status.pause());
      if (status.has_progress() && options.on_progress != nullptr) {
        const v1::Progress& now = status.progress();
        options.on_progress({now.step(), static_cast<int>(now.done()),
                             static_cast<int>(now.most())});
      }
      if (status.state() == v1::JOB_STATE_RUNNING) continue;
      values = ReadValues<v1::WatchResponse>(
          std::move(*status.mutable_results()), *stream);
      break;
    }
    RETURN_IF_ERROR(call.Finish(*stream, v1::WatchResponse(), values.status()));
    return values;
  }

  void Cancel(const std::string& job) {
    v1::CancelRequest request;
    request.set_session(session_);
    request.set_job(job);
    connection_->Ask(&Stub::Cancel, request, {absl::Now() + kFarewellTimeout})
        .IgnoreError();
  }

  const std::unique_ptr<Connection> connection_;
  const bool secure_aggregation_;
  const std::string session_ = NewSessionName();
  const pid_t owner_ = getpid();
  std::atomic<bool> is_used_ = false;
  std::atomic<uint64_t> last_id_ = 0;  // Of jobs, uploads and pool data.
  Holdings holdings_;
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
