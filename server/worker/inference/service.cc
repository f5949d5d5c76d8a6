#include "server/worker/inference/service.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/errors.h"
#include "common/net/endpoints.h"
#include "inference/inference.grpc.pb.h"
#include "server/worker/audit_records.h"
#include "server/worker/calls.h"
#include "server/worker/inference/contents.h"
#include "server/worker/inference/signature.h"
#include "server/worker/model_host.h"

namespace insitu {
namespace {

constexpr std::string_view kOnlyVersion = "1";
// Triton's names for ONNX Runtime.
constexpr std::string_view kPlatform = "onnxruntime_onnx";
constexpr std::string_view kBackend = "onnxruntime";

absl::Status CheckRepository(std::string_view name) {
  if (name.empty()) return absl::OkStatus();
  return absl::NotFoundError(absl::StrCat("there is no repository `", name,
                                          "`; leave repository_name empty"));
}

// The bytes of the request's one file, or null if it has none. The file's name
// is never used.
absl::StatusOr<const std::string*> GivenFile(
    const inference::RepositoryModelLoadRequest& request) {
  const std::string* file = nullptr;
  for (const auto& [key, value] : request.parameters()) {
    if (key == "config") continue;
    if (!key.starts_with("file:") || !value.has_bytes_param()) {
      return PlanError("parameter `", key,
                       "` is neither `config` nor a `file:NAME` that holds "
                       "the model's bytes");
    }
    if (file != nullptr) {
      return PlanError("a model is one ONNX file, but several were given");
    }
    file = &value.bytes_param();
  }
  return file;
}

void Describe(const ServedTensor& tensor,
              inference::ModelMetadataResponse::TensorMetadata& out) {
  out.set_name(tensor.name);
  out.set_datatype(tensor.datatype.name);
  out.mutable_shape()->Assign(tensor.shape.begin(), tensor.shape.end());
}

template <typename InputOrOutput>
void Configure(const ServedTensor& tensor, InputOrOutput& out) {
  out.set_name(tensor.name);
  out.set_data_type(tensor.datatype.config_type);
  out.mutable_dims()->Assign(tensor.shape.begin(), tensor.shape.end());
}

class InferenceService : public inference::GRPCInferenceService::Service {
 public:
  explicit InferenceService(Site& site) : site_(site) {}

  grpc::Status ServerLive(grpc::ServerContext* context,
                          const inference::ServerLiveRequest*,
                          inference::ServerLiveResponse* response) override {
    return Serve(*context, "ServerLive", [&](AdmittedCall&) {
      response->set_live(true);
      return absl::OkStatus();
    });
  }

  grpc::Status ServerReady(grpc::ServerContext* context,
                           const inference::ServerReadyRequest*,
                           inference::ServerReadyResponse* response) override {
    return Serve(*context, "ServerReady", [&](AdmittedCall&) {
      response->set_ready(true);
      return absl::OkStatus();
    });
  }

  grpc::Status ServerMetadata(
      grpc::ServerContext* context, const inference::ServerMetadataRequest*,
      inference::ServerMetadataResponse* response) override {
    return Serve(*context, "ServerMetadata", [&](AdmittedCall&) {
      response->set_name("insitu");
      response->set_version(INSITU_VERSION);
      response->add_extensions("model_configuration");
      response->add_extensions("model_repository");
      return absl::OkStatus();
    });
  }

  grpc::Status ModelReady(grpc::ServerContext* context,
                          const inference::ModelReadyRequest* request,
                          inference::ModelReadyResponse* response) override {
    return ServeReading(
        *context, "ModelReady",
        [&](const Principal& caller, const StopToken& stop) {
          response->set_ready(
              Signature(caller, request->name(), request->version(), stop)
                  .ok());
          return stop.Check();
        });
  }

  grpc::Status ModelMetadata(
      grpc::ServerContext* context,
      const inference::ModelMetadataRequest* request,
      inference::ModelMetadataResponse* response) override {
    return ServeReading(
        *context, "ModelMetadata",
        [&](const Principal& caller, const StopToken& stop) -> absl::Status {
          ASSIGN_OR_RETURN(
              const ServedSignature signature,
              Signature(caller, request->name(), request->version(), stop));
          response->set_name(request->name());
          response->add_versions(kOnlyVersion);
          response->set_platform(kPlatform);
          for (const ServedTensor& input : signature.inputs) {
            Describe(input, *response->add_inputs());
          }
          for (const ServedTensor& output : signature.outputs) {
            Describe(output, *response->add_outputs());
          }
          for (const auto& [name, reason] : signature.other_outputs) {
            (*response->mutable_properties())["output:" + name] = reason;
          }
          return absl::OkStatus();
        });
  }

  grpc::Status ModelConfig(grpc::ServerContext* context,
                           const inference::ModelConfigRequest* request,
                           inference::ModelConfigResponse* response) override {
    return ServeReading(
        *context, "ModelConfig",
        [&](const Principal& caller, const StopToken& stop) -> absl::Status {
          ASSIGN_OR_RETURN(
              const ServedSignature signature,
              Signature(caller, request->name(), request->version(), stop));
          inference::ModelConfig& config = *response->mutable_config();
          config.set_name(request->name());
          config.set_platform(kPlatform);
          config.set_backend(kBackend);
          for (const ServedTensor& input : signature.inputs) {
            inference::ModelInput& out = *config.add_input();
            Configure(input, out);
            out.set_optional(input.is_optional);
          }
          for (const ServedTensor& output : signature.outputs) {
            Configure(output, *config.add_output());
          }
          return absl::OkStatus();
        });
  }

  grpc::Status ModelInfer(grpc::ServerContext* context,
                          const inference::ModelInferRequest* request,
                          inference::ModelInferResponse* response) override {
    return Serve(*context, "ModelInfer", [&](AdmittedCall& call) {
      return call.RunRecorded(
          request->model_name(), [&](const StopToken& stop) {
            return Infer(call.caller(), *request, stop, *response);
          });
    });
  }

  grpc::Status RepositoryIndex(
      grpc::ServerContext* context,
      const inference::RepositoryIndexRequest* request,
      inference::RepositoryIndexResponse* response) override {
    return ServeReading(
        *context, "RepositoryIndex",
        [&](const Principal& caller, const StopToken& stop) -> absl::Status {
          RETURN_IF_ERROR(CheckRepository(request->repository_name()));
          const v1::ListModelsResponse listed = site_.models().List(caller);
          for (const auto& model : listed.models()) {
            const absl::Status state =
                Signature(caller, model.name(), "", stop).status();
            RETURN_IF_ERROR(stop.Check());
            if (request->ready() && !state.ok()) continue;
            auto& entry = *response->add_models();
            entry.set_name(model.name());
            entry.set_version(kOnlyVersion);
            entry.set_state(state.ok() ? "READY" : "UNAVAILABLE");
            entry.set_reason(ToGrpc(state).error_message());
          }
          return absl::OkStatus();
        });
  }

  grpc::Status RepositoryModelLoad(
      grpc::ServerContext* context,
      const inference::RepositoryModelLoadRequest* request,
      inference::RepositoryModelLoadResponse*) override {
    return Serve(
        *context, "RepositoryModelLoad",
        [&](AdmittedCall& call) -> absl::Status {
          RETURN_IF_ERROR(CheckRepository(request->repository_name()));
          ASSIGN_OR_RETURN(const std::string* bytes, GivenFile(*request));
          if (bytes == nullptr) {
            return call.Run([&](const StopToken& stop) {
              return WithPrefix(
                  site_.models()
                      .Metadata(call.caller(), request->model_name(), stop)
                      .status(),
                  "no `file:NAME` parameter holds the model's bytes");
            });
          }
          ASSIGN_OR_RETURN(Tensor file, Tensor::Allocate(DType::kUint8,
                                                         {std::ssize(*bytes)}));
          std::ranges::copy(*bytes, file.mutable_data<char>());
          return call.LoadModel(request->model_name(), file).status();
        });
  }

  grpc::Status RepositoryModelUnload(
      grpc::ServerContext* context,
      const inference::RepositoryModelUnloadRequest* request,
      inference::RepositoryModelUnloadResponse*) override {
    return Serve(*context, "RepositoryModelUnload",
                 [&](AdmittedCall& call) -> absl::Status {
                   RETURN_IF_ERROR(CheckRepository(request->repository_name()));
                   return call.UnloadModel(request->model_name());
                 });
  }

 private:
  grpc::Status Serve(grpc::ServerContext& context, std::string_view name,
                     AdmittedCall::Handler handler) {
    return AdmittedCall::Serve(site_, context, name, handler);
  }

  // For calls that describe models, which may have to wait for the runtime.
  grpc::Status ServeReading(
      grpc::ServerContext& context, std::string_view name,
      absl::FunctionRef<absl::Status(const Principal&, const StopToken&)>
          work) {
    return Serve(context, name, [&](AdmittedCall& call) {
      return call.Run(
          [&](const StopToken& stop) { return work(call.caller(), stop); });
    });
  }

  absl::StatusOr<AuditOutcome> Infer(
      const Principal& caller, const inference::ModelInferRequest& request,
      const StopToken& stop, inference::ModelInferResponse& response) {
    const std::string& name = request.model_name();
    ASSIGN_OR_RETURN(const ServedSignature signature,
                     Signature(caller, name, request.model_version(), stop));
    ASSIGN_OR_RETURN(const std::vector<std::string> wanted,
                     RequestedOutputs(request, signature));
    ASSIGN_OR_RETURN(const NamedValues inputs, DecodeInferInputs(request));
    ASSIGN_OR_RETURN(const NamedValues outputs,
                     site_.models().Run(caller, name, inputs, wanted, stop));
    response.set_model_name(name);
    response.set_model_version(kOnlyVersion);
    response.set_id(request.id());
    RETURN_IF_ERROR(EncodeInferOutputs(outputs, signature, response));
    return OutcomeOfValues(outputs.values);
  }

  absl::StatusOr<ServedSignature> Signature(const Principal& caller,
                                            const std::string& name,
                                            std::string_view version,
                                            const StopToken& stop) {
    ASSIGN_OR_RETURN(const v1::ModelMetadata model,
                     site_.models().Metadata(caller, name, stop));
    if (!version.empty() && version != kOnlyVersion) {
      return absl::NotFoundError(
          absl::StrCat("model `", name, "` has no version `", version,
                       "`; its only one is ", kOnlyVersion));
    }
    return ServedSignatureOf(model);
  }

  Site& site_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewInferenceService(Site& site) {
  return std::make_unique<InferenceService>(site);
}

}  // namespace insitu
