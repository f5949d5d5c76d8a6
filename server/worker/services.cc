#include "server/worker/services.h"

#include "common/net/endpoints.h"
#include "common/net/shown_policy.h"
#include "common/net/value_streams.h"
#include "common/program/tf_types.h"
#include "insitu/v1/worker.grpc.pb.h"
#include "server/catalogue/listing.h"
#include "server/worker/audit_records.h"
#include "server/worker/calls.h"
#include "server/worker/single_op.h"

namespace insitu {
namespace {

template <typename Message>
absl::Status Answer(absl::StatusOr<Message> result, Message& response) {
  ASSIGN_OR_RETURN(response, std::move(result));
  return absl::OkStatus();
}

const std::string& SubjectOf(const v1::ExecuteOpRequest& request) {
  return request.instruction().op().name();
}
const std::string& SubjectOf(const v1::RunModelRequest& request) {
  return request.name();
}

// For the RPCs whose requests have `inputs` and whose responses have `outputs`.
// `compute` runs among the site's calls, and may fill in the rest of the
// response.
template <typename Response, typename Request, typename Compute>
absl::Status ExchangeValues(AdmittedCall& call,
                            grpc::ServerReaderWriter<Response, Request>& stream,
                            Compute compute) {
  Request request;
  if (!stream.Read(&request)) return PlanError("there is no request");
  ASSIGN_OR_RETURN(
      std::vector<Value> inputs,
      ReadValues<Request>(std::move(*request.mutable_inputs()), stream));
  Response response;
  std::vector<Value> outputs;
  RETURN_IF_ERROR(call.RunRecorded(
      SubjectOf(request),
      [&](const StopToken& stop) -> absl::StatusOr<AuditOutcome> {
        ASSIGN_OR_RETURN(outputs,
                         compute(request, std::move(inputs), stop, response));
        return OutcomeOfValues(outputs);
      }));
  ValueWriter writer;
  RETURN_IF_ERROR(writer.AddAll(outputs, *response.mutable_outputs()));
  return WriteValues(response, writer, stream);
}

class WorkerService : public v1::Worker::Service {
 public:
  explicit WorkerService(Site& site) : site_(site) {}

  grpc::Status ListOps(grpc::ServerContext* context,
                       const v1::ListOpsRequest* request,
                       org::nd4j::ir::OpDescriptorList* response) override {
    return Serve(*context, "ListOps", [&](AdmittedCall&) {
      return Answer(insitu::ListOps(request->domain()), *response);
    });
  }

  grpc::Status DescribeOp(grpc::ServerContext* context,
                          const v1::DescribeOpRequest* request,
                          v1::DescribeOpResponse* response) override {
    return Serve(*context, "DescribeOp", [&](AdmittedCall&) {
      return Answer(insitu::DescribeOp(*request), *response);
    });
  }

  grpc::Status InferOp(grpc::ServerContext* context,
                       const v1::InferOpRequest* request,
                       v1::InferOpResponse* response) override {
    return Serve(*context, "InferOp", [&](AdmittedCall& call) {
      return call.Run([&](const StopToken& stop) -> absl::Status {
        ASSIGN_OR_RETURN(
            const std::vector<onnx::TypeProto> types,
            InferSingleOp({request->instruction(), request->output_count(),
                           site_.runtime(), call.caller(), stop},
                          request->inputs()));
        for (const onnx::TypeProto& type : types) {
          *response->add_outputs() = type;
          response->add_output_tf_types(TfTypeOf(type));
        }
        return absl::OkStatus();
      });
    });
  }

  grpc::Status ExecuteOp(
      grpc::ServerContext* context,
      grpc::ServerReaderWriter<v1::ExecuteOpResponse, v1::ExecuteOpRequest>*
          stream) override {
    return Serve(*context, "ExecuteOp", [&](AdmittedCall& call) {
      return ExchangeValues(
          call, *stream,
          [&](const v1::ExecuteOpRequest& request,
              const std::vector<Value>& inputs, const StopToken& stop,
              v1::ExecuteOpResponse&) {
            return RunSingleOp({request.instruction(), request.output_count(),
                                site_.runtime(), call.caller(), stop},
                               inputs);
          });
    });
  }

  grpc::Status LoadModel(grpc::ServerContext* context,
                         grpc::ServerReader<v1::LoadModelRequest>* stream,
                         v1::ModelMetadata* response) override {
    return Serve(*context, "LoadModel",
                 [&](AdmittedCall& call) -> absl::Status {
                   v1::LoadModelRequest first;
                   if (!stream->Read(&first))
                     return PlanError("there is no request");
                   ASSIGN_OR_RETURN(
                       const Tensor file,
                       ReceiveModelFile(first, [&](v1::LoadModelRequest& next) {
                         return stream->Read(&next);
                       }));
                   return Answer(call.LoadModel(first.name(), file), *response);
                 });
  }

  grpc::Status ListModels(grpc::ServerContext* context,
                          const v1::ListModelsRequest*,
                          v1::ListModelsResponse* response) override {
    return Serve(*context, "ListModels", [&](AdmittedCall& call) {
      *response = site_.models().List(call.caller());
      return absl::OkStatus();
    });
  }

  grpc::Status GetModelMetadata(grpc::ServerContext* context,
                                const v1::GetModelMetadataRequest* request,
                                v1::ModelMetadata* response) override {
    return Serve(*context, "GetModelMetadata", [&](AdmittedCall& call) {
      return call.Run([&](const StopToken& stop) {
        return Answer(
            site_.models().Metadata(call.caller(), request->name(), stop),
            *response);
      });
    });
  }

  grpc::Status RunModel(
      grpc::ServerContext* context,
      grpc::ServerReaderWriter<v1::RunModelResponse, v1::RunModelRequest>*
          stream) override {
    return Serve(*context, "RunModel", [&](AdmittedCall& call) {
      return ExchangeValues(
          call, *stream,
          [&](const v1::RunModelRequest& request, std::vector<Value> inputs,
              const StopToken& stop, v1::RunModelResponse& response)
              -> absl::StatusOr<std::vector<Value>> {
            const auto& given = request.input_names();
            const auto& wanted = request.output_names();
            ASSIGN_OR_RETURN(
                NamedValues outputs,
                site_.models().Run(
                    call.caller(), request.name(),
                    {{given.begin(), given.end()}, std::move(inputs)},
                    {wanted.begin(), wanted.end()}, stop));
            response.mutable_output_names()->Assign(outputs.names.begin(),
                                                    outputs.names.end());
            return std::move(outputs.values);
          });
    });
  }

  grpc::Status UnloadModel(grpc::ServerContext* context,
                           const v1::UnloadModelRequest* request,
                           v1::UnloadModelResponse*) override {
    return Serve(*context, "UnloadModel", [&](AdmittedCall& call) {
      return call.UnloadModel(request->name());
    });
  }

  grpc::Status ListDatasets(grpc::ServerContext* context,
                            const v1::ListDatasetsRequest*,
                            v1::ListDatasetsResponse* response) override {
    return Serve(*context, "ListDatasets", [&](AdmittedCall& call) {
      *response->mutable_datasets() = site_.datasets().Describe();
      HideOtherAnalysts(call.caller(), *response->mutable_datasets());
      return call.Record();
    });
  }

 private:
  grpc::Status Serve(grpc::ServerContext& context, std::string_view name,
                     AdmittedCall::Handler handler) {
    return AdmittedCall::Serve(site_, context, name, handler);
  }

  Site& site_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewWorkerService(Site& site) {
  return std::make_unique<WorkerService>(site);
}

}  // namespace insitu
