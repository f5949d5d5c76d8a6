// insitu model list, show, load, run and unload.
#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/descriptions.h"
#include "client/cli/listings.h"
#include "client/cli/message_files.h"
#include "client/cli/npy.h"
#include "client/cli/results.h"
#include "client/cli/text.h"
#include "client/cpp/rpc/worker_client.h"
#include "common/base/errors.h"

namespace insitu::cli {
namespace {

absl::StatusOr<Value> MapOf(const Tensor& keys, const Tensor& values) {
  if (keys.rank() != 1 || values.rank() == 0 || values.dim(0) != keys.size()) {
    return PlanError("a map needs a vector of keys, and as many values");
  }
  Map map = {.keys = keys};
  const Shape each(values.shape().begin() + 1, values.shape().end());
  for (int64_t i = 0; i < keys.size(); ++i) {
    ASSIGN_OR_RETURN(map.values.emplace_back(),
                     values.Sliced(0, i, 1).Reshaped(each));
  }
  return map;
}

// The worker checks the value against the type.
absl::StatusOr<Value> InputOf(const onnx::TypeProto& type,
                              const std::vector<Tensor>& arrays) {
  if (type.has_optional_type()) {
    return InputOf(type.optional_type().elem_type(), arrays);
  }
  if (type.has_sequence_type()) {
    return Sequence{.elements = {arrays.begin(), arrays.end()}};
  }
  if (type.has_map_type()) {
    if (arrays.size() == 2) return MapOf(arrays[0], arrays[1]);
    return PlanError("a map takes two files: its keys, then its values");
  }
  if (arrays.size() == 1) return arrays[0];
  return PlanError("it is given twice");
}

absl::StatusOr<const onnx::TypeProto*> DeclaredInput(
    const v1::ModelMetadata& model, const std::string& name) {
  Row names;
  for (const auto* inputs : {&model.inputs(), &model.inputs_with_defaults()}) {
    for (const onnx::ValueInfoProto& input : *inputs) {
      if (input.name() == name) return &input.type();
      names.push_back(input.name());
    }
  }
  return PlanError("the model has no input `", name,
                   "`; its inputs are: ", absl::StrJoin(names, ", "));
}

}  // namespace

absl::Status ModelList(const CommonOptions& common) {
  ASSIGN_OR_RETURN(const auto worker,
                   sdk::internal::WorkerClient::Open(common.worker_or_relay(),
                                                     common.connect));
  ASSIGN_OR_RETURN(const auto list, worker->ListModels());
  return common.json ? PrintJson(list) : Print(ModelsTable(list));
}

absl::Status ModelShow(const CommonOptions& common, const std::string& name) {
  ASSIGN_OR_RETURN(const auto worker,
                   sdk::internal::WorkerClient::Open(common.worker_or_relay(),
                                                     common.connect));
  ASSIGN_OR_RETURN(const auto model, worker->GetModelMetadata(name));
  return common.json ? PrintJson(model) : Print(ModelText(model));
}

absl::Status ModelLoad(const CommonOptions& common, const std::string& name,
                       const std::string& file) {
  ASSIGN_OR_RETURN(const auto worker,
                   sdk::internal::WorkerClient::Open(common.worker_or_relay(),
                                                     common.connect));
  ASSIGN_OR_RETURN(const OnnxBytes onnx, ReadOnnx(file));
  ASSIGN_OR_RETURN(const auto model, worker->LoadModel(name, onnx.bytes));
  return common.json ? PrintJson(model) : Print(ModelText(model));
}

absl::Status ModelRun(const CommonOptions& common, const std::string& name,
                      const JobOptions& options) {
  ASSIGN_OR_RETURN(const auto worker,
                   sdk::internal::WorkerClient::Open(common.worker_or_relay(),
                                                     common.connect));
  ASSIGN_OR_RETURN(const auto model, worker->GetModelMetadata(name));
  std::map<std::string, std::vector<Tensor>> arrays;
  for (const FileBinding& binding : options.files) {
    ASSIGN_OR_RETURN(arrays[binding.name].emplace_back(),
                     ReadNpy(binding.file));
  }
  v1::RunModelRequest request;
  request.set_name(name);
  request.mutable_output_names()->Assign(options.outputs.begin(),
                                         options.outputs.end());
  std::vector<Value> inputs;
  for (const auto& [input, given] : arrays) {
    ASSIGN_OR_RETURN(const onnx::TypeProto* type, DeclaredInput(model, input));
    absl::StatusOr<Value> value = InputOf(*type, given);
    RETURN_IF_ERROR(WithPrefix(value.status(), "input `" + input + "`"));
    request.add_input_names(input);
    inputs.push_back(*std::move(value));
  }
  RETURN_IF_ERROR(PrepareDelivery(options));
  // Ctrl-C ends the process, and with it the call, which the worker notices.
  sdk::RunOptions limits;
  if (options.timeout_seconds) {
    limits.timeout = absl::Seconds(*options.timeout_seconds);
  }
  ASSIGN_OR_RETURN(sdk::internal::Outputs outputs,
                   worker->RunModel(std::move(request), inputs, limits));
  return Deliver({std::move(outputs.names), std::move(outputs.values)}, options,
                 common.json);
}

absl::Status ModelUnload(const CommonOptions& common, const std::string& name) {
  ASSIGN_OR_RETURN(const auto worker,
                   sdk::internal::WorkerClient::Open(common.worker_or_relay(),
                                                     common.connect));
  RETURN_IF_ERROR(worker->UnloadModel(name));
  return Print(common.json ? "{}\n" : "");
}

}  // namespace insitu::cli
