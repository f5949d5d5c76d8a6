#include "client/cpp/rpc/worker_client.h"

#include <utility>

#include "client/cpp/lazy/conversions.h"
#include "client/cpp/rpc/connection.h"
#include "common/net/value_streams.h"
#include "insitu/v1/worker.grpc.pb.h"

namespace insitu::sdk::internal {
namespace {

using WorkerStub = v1::Worker::Stub;

// Sends `request` with the inputs. Leaves the first reply, without its outputs,
// in `response`.
template <typename Request, typename Response>
absl::StatusOr<std::vector<insitu::Value>> Exchange(
    Connection& connection,
    std::unique_ptr<grpc::ClientReaderWriter<Request, Response>> (
        WorkerStub::*method)(grpc::ClientContext*),
    Request request, absl::Span<const insitu::Value> inputs,
    const RunOptions& options, Response& response) {
  ASSIGN_OR_RETURN(const CallLimits limits, CallLimits::Of(options));
  ValueWriter writer;
  RETURN_IF_ERROR(writer.AddAll(inputs, *request.mutable_inputs()));
  Connection::Call call(connection, limits);
  WorkerStub stub(call.channel());
  const auto stream = (stub.*method)(call.context());
  // If a write fails, Finish tells why.
  if (WriteValues(request, writer, *stream).ok()) stream->WritesDone();
  absl::StatusOr<std::vector<insitu::Value>> outputs =
      absl::InternalError("the worker gave no answer");
  if (stream->Read(&response)) {
    outputs =
        ReadValues<Response>(std::move(*response.mutable_outputs()), *stream);
  }
  RETURN_IF_ERROR(call.Finish(*stream, Response(), outputs.status()));
  return outputs;
}

template <typename Request>
absl::StatusOr<Request> Naming(std::string_view name) {
  RETURN_IF_ERROR(CheckUtf8(name));
  Request request;
  request.set_name(name);
  return request;
}

}  // namespace

absl::StatusOr<std::unique_ptr<WorkerClient>> WorkerClient::Open(
    std::string_view address, const ConnectOptions& options) {
  if (options.secure_aggregation) {
    return PlanError("secure aggregation is for a session, not for one worker");
  }
  RETURN_IF_ERROR(CheckUtf8(options.site));
  std::vector<Role> roles = {Role::kSite, Role::kPool};
  if (!options.site.empty()) roles = {Role::kCoordinator};
  ASSIGN_OR_RETURN(auto connection,
                   Connection::Open(address, std::move(roles), options,
                                    v1::Worker::service_full_name()));
  return std::make_unique<WorkerClient>(std::move(connection));
}

WorkerClient::WorkerClient(std::unique_ptr<Connection> connection)
    : connection_(std::move(connection)) {}
WorkerClient::~WorkerClient() = default;

absl::StatusOr<org::nd4j::ir::OpDescriptorList> WorkerClient::ListOps(
    std::string_view domain) {
  RETURN_IF_ERROR(CheckUtf8(domain));
  v1::ListOpsRequest request;
  request.set_domain(domain);
  return connection_->Ask(&WorkerStub::ListOps, request);
}

absl::StatusOr<v1::DescribeOpResponse> WorkerClient::DescribeOp(const Op& op) {
  RETURN_IF_ERROR(CheckUtf8(op.domain));
  ASSIGN_OR_RETURN(auto request, Naming<v1::DescribeOpRequest>(op.name));
  request.set_domain(op.domain);
  request.set_opset(op.opset);
  return connection_->Ask(&WorkerStub::DescribeOp, request);
}

absl::StatusOr<Outputs> WorkerClient::ExecuteOp(
    v1::ExecuteOpRequest request, absl::Span<const insitu::Value> inputs,
    const RunOptions& options) {
  Outputs outputs;
  v1::ExecuteOpResponse response;
  ASSIGN_OR_RETURN(outputs.values,
                   Exchange(*connection_, &WorkerStub::ExecuteOp,
                            std::move(request), inputs, options, response));
  return outputs;
}

absl::StatusOr<v1::ModelMetadata> WorkerClient::LoadModel(
    std::string_view name, std::string_view onnx) {
  ASSIGN_OR_RETURN(auto request, Naming<v1::LoadModelRequest>(name));
  return connection_->SendModel<WorkerStub>(std::move(request), onnx,
                                            {absl::Now() + kWorkTimeout});
}

absl::StatusOr<v1::ListModelsResponse> WorkerClient::ListModels() {
  return connection_->Ask(&WorkerStub::ListModels, v1::ListModelsRequest());
}

absl::StatusOr<v1::ModelMetadata> WorkerClient::GetModelMetadata(
    std::string_view name) {
  ASSIGN_OR_RETURN(const auto request,
                   Naming<v1::GetModelMetadataRequest>(name));
  return connection_->Ask(&WorkerStub::GetModelMetadata, request);
}

absl::StatusOr<Outputs> WorkerClient::RunModel(
    v1::RunModelRequest request, absl::Span<const insitu::Value> inputs,
    const RunOptions& options) {
  RETURN_IF_ERROR(CheckUtf8(request.name()));
  for (const auto* names : {&request.input_names(), &request.output_names()}) {
    for (const std::string& name : *names) RETURN_IF_ERROR(CheckUtf8(name));
  }
  Outputs outputs;
  v1::RunModelResponse response;
  ASSIGN_OR_RETURN(outputs.values,
                   Exchange(*connection_, &WorkerStub::RunModel,
                            std::move(request), inputs, options, response));
  outputs.names.assign(response.output_names().begin(),
                       response.output_names().end());
  if (outputs.names.size() != outputs.values.size()) {
    return absl::InternalError("the worker did not name each output");
  }
  return outputs;
}

absl::Status WorkerClient::UnloadModel(std::string_view name) {
  ASSIGN_OR_RETURN(const auto request, Naming<v1::UnloadModelRequest>(name));
  return connection_->Ask(&WorkerStub::UnloadModel, request).status();
}

absl::StatusOr<v1::ListDatasetsResponse> WorkerClient::ListDatasets() {
  return connection_->Ask(&WorkerStub::ListDatasets, v1::ListDatasetsRequest());
}

}  // namespace insitu::sdk::internal
