#include "server/worker/services.h"

#include "absl/log/log.h"
#include "common/net/endpoints.h"
#include "common/net/value_streams.h"
#include "common/program/tf_types.h"
#include "insitu/v1/link.grpc.pb.h"
#include "insitu/v1/worker.grpc.pb.h"
#include "server/catalogue/listing.h"
#include "server/worker/calls.h"
#include "server/worker/link_server.h"
#include "server/worker/single_op.h"

namespace insitu {
namespace {

template <typename Message>
absl::Status Answer(absl::StatusOr<Message> result, Message& response) {
  ASSIGN_OR_RETURN(response, std::move(result));
  return absl::OkStatus();
}

// For the RPCs whose requests have `inputs` and whose responses have `outputs`.
// `compute` runs among the site's calls, and may fill in the rest of the
// response.
template <typename Response, typename Request, typename Compute>
absl::Status ExchangeValues(Site& site, grpc::ServerContext& call,
                            grpc::ServerReaderWriter<Response, Request>& stream,
                            Compute compute) {
  Request request;
  if (!stream.Read(&request)) return PlanError("there is no request");
  ASSIGN_OR_RETURN(
      std::vector<Value> inputs,
      ReadValues<Request>(std::move(*request.mutable_inputs()), stream));
  Response response;
  std::vector<Value> outputs;
  RETURN_IF_ERROR(RunForCaller(site, call, [&](const StopToken& stop) {
    return Answer(compute(request, std::move(inputs), stop, response), outputs);
  }));
  ValueWriter writer;
  RETURN_IF_ERROR(writer.AddAll(outputs, *response.mutable_outputs()));
  return WriteValues(response, writer, stream);
}

class WorkerService : public v1::Worker::Service {
 public:
  explicit WorkerService(Site& site) : site_(site) {}

  grpc::Status ListOps(grpc::ServerContext*, const v1::ListOpsRequest* request,
                       org::nd4j::ir::OpDescriptorList* response) override {
    return ToGrpc(Answer(insitu::ListOps(request->domain()), *response));
  }

  grpc::Status DescribeOp(grpc::ServerContext*,
                          const v1::DescribeOpRequest* request,
                          v1::DescribeOpResponse* response) override {
    return ToGrpc(Answer(insitu::DescribeOp(*request), *response));
  }

  grpc::Status InferOp(grpc::ServerContext* call,
                       const v1::InferOpRequest* request,
                       v1::InferOpResponse* response) override {
    return ToGrpc(
        RunForCaller(site_, *call, [&](const StopToken& stop) -> absl::Status {
          ASSIGN_OR_RETURN(
              const std::vector<onnx::TypeProto> types,
              InferSingleOp({request->instruction(), request->output_count(),
                             site_.runtime(), stop},
                            request->inputs()));
          for (const onnx::TypeProto& type : types) {
            *response->add_outputs() = type;
            response->add_output_tf_types(TfTypeOf(type));
          }
          return absl::OkStatus();
        }));
  }

  grpc::Status ExecuteOp(
      grpc::ServerContext* call,
      grpc::ServerReaderWriter<v1::ExecuteOpResponse, v1::ExecuteOpRequest>*
          stream) override {
    return ToGrpc(ExchangeValues(
        site_, *call, *stream,
        [&](const v1::ExecuteOpRequest& request,
            const std::vector<Value>& inputs, const StopToken& stop,
            v1::ExecuteOpResponse&) {
          return RunSingleOp({request.instruction(), request.output_count(),
                              site_.runtime(), stop},
                             inputs);
        }));
  }

  grpc::Status LoadModel(grpc::ServerContext* call,
                         grpc::ServerReader<v1::LoadModelRequest>* stream,
                         v1::ModelMetadata* response) override {
    v1::LoadModelRequest first;
    if (!stream->Read(&first)) return ToGrpc(PlanError("there is no request"));
    const absl::StatusOr<Tensor> file = ReceiveModelFile(
        first, [&](v1::LoadModelRequest& next) { return stream->Read(&next); });
    if (!file.ok()) return ToGrpc(file.status());
    return ToGrpc(RunForCaller(site_, *call, [&](const StopToken& stop) {
      return Answer(site_.models().Load(first.name(), *file, stop), *response);
    }));
  }

  grpc::Status ListModels(grpc::ServerContext*, const v1::ListModelsRequest*,
                          v1::ListModelsResponse* response) override {
    *response = site_.models().List();
    return grpc::Status::OK;
  }

  grpc::Status GetModelMetadata(grpc::ServerContext* call,
                                const v1::GetModelMetadataRequest* request,
                                v1::ModelMetadata* response) override {
    return ToGrpc(RunForCaller(site_, *call, [&](const StopToken& stop) {
      return Answer(site_.models().Metadata(request->name(), stop), *response);
    }));
  }

  grpc::Status RunModel(
      grpc::ServerContext* call,
      grpc::ServerReaderWriter<v1::RunModelResponse, v1::RunModelRequest>*
          stream) override {
    return ToGrpc(ExchangeValues(
        site_, *call, *stream,
        [&](const v1::RunModelRequest& request, std::vector<Value> inputs,
            const StopToken& stop, v1::RunModelResponse& response)
            -> absl::StatusOr<std::vector<Value>> {
          const auto& given = request.input_names();
          const auto& wanted = request.output_names();
          ASSIGN_OR_RETURN(
              NamedValues outputs,
              site_.models().Run(
                  request.name(),
                  {{given.begin(), given.end()}, std::move(inputs)},
                  {wanted.begin(), wanted.end()}, stop));
          response.mutable_output_names()->Assign(outputs.names.begin(),
                                                  outputs.names.end());
          return std::move(outputs.values);
        }));
  }

  grpc::Status UnloadModel(grpc::ServerContext*,
                           const v1::UnloadModelRequest* request,
                           v1::UnloadModelResponse*) override {
    return ToGrpc(site_.models().Unload(request->name()));
  }

  grpc::Status ListDatasets(grpc::ServerContext*,
                            const v1::ListDatasetsRequest*,
                            v1::ListDatasetsResponse* response) override {
    *response->mutable_datasets() = site_.datasets().Describe();
    return grpc::Status::OK;
  }

 private:
  Site& site_;
};

class LinkService : public v1::Link::Service {
 public:
  explicit LinkService(Site& site) : site_(site) {}

  grpc::Status Open(grpc::ServerContext* context,
                    grpc::ServerReaderWriter<v1::LinkMessage, v1::LinkMessage>*
                        stream) override {
    LOG(INFO) << "a coordinator connected";
    GrpcTransport transport(*stream, *context);
    const absl::Status reason = ServeLink(site_, transport);
    LOG(INFO) << "a coordinator left: " << reason.message();
    return ToGrpc(reason);
  }

 private:
  Site& site_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewWorkerService(Site& site) {
  return std::make_unique<WorkerService>(site);
}

std::unique_ptr<grpc::Service> NewLinkService(Site& site) {
  return std::make_unique<LinkService>(site);
}

}  // namespace insitu
