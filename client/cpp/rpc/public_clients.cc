// The parts of the public API that talk to daemons.
#include <algorithm>
#include <cstdlib>
#include <utility>

#include "client/cpp/lazy/conversions.h"
#include "client/cpp/lazy/read_file.h"
#include "client/cpp/lazy/recording.h"
#include "client/cpp/rpc/coordinator_client.h"
#include "client/cpp/rpc/worker_client.h"
#include "common/base/errors.h"
#include "insitu/session.h"
#include "insitu/worker.h"

namespace insitu::sdk {

using internal::AtLine;
using internal::ToPublic;

namespace {

ConnectOptions WithDefaultIdentity(ConnectOptions options) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the SDK never sets a variable.
  const char* folder = std::getenv("INSITU_IDENTITY");
  if (options.identity.empty() && folder != nullptr) options.identity = folder;
  return options;
}

}  // namespace

absl::StatusOr<Session> Session::Connect(std::string_view address, Line line) {
  return Connect(address, ConnectOptions(), line);
}

absl::StatusOr<Session> Session::Connect(std::string_view address,
                                         const ConnectOptions& options,
                                         Line line) {
  ASSIGN_OR_RETURN(auto client,
                   AtLine(internal::CoordinatorClient::Connect(
                              address, WithDefaultIdentity(options)),
                          line));
  return Session(std::move(client));
}

absl::StatusOr<Worker> Worker::Connect(std::string_view address, Line line) {
  return Connect(address, ConnectOptions(), line);
}

absl::StatusOr<Worker> Worker::Connect(std::string_view address,
                                       const ConnectOptions& options,
                                       Line line) {
  ASSIGN_OR_RETURN(auto client,
                   AtLine(internal::WorkerClient::Open(
                              address, WithDefaultIdentity(options)),
                          line));
  Worker worker(std::move(client));
  RETURN_IF_ERROR(worker.ListOps("insitu", line).status());
  return worker;
}

absl::StatusOr<Strings> Worker::ListOps(std::string_view domain,
                                        Line line) const {
  ASSIGN_OR_RETURN(const auto list, AtLine(client_->ListOps(domain), line));
  Strings names;
  for (const auto& op : list.oplist()) names.push_back(op.name());
  return names;
}

absl::StatusOr<std::vector<Value>> Worker::Execute(
    const Op& op, const std::vector<std::optional<Value>>& inputs,
    const Attributes& attributes, int output_count, const RunOptions& options,
    Line line) const {
  v1::ExecuteOpRequest request;
  request.set_output_count(std::max(output_count, 0));
  v1::Instruction& instruction = *request.mutable_instruction();
  ASSIGN_OR_RETURN(instruction,
                   AtLine(internal::ToInstruction(op, attributes), line));
  std::vector<insitu::Value> given;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) continue;
    internal::OmitInputsBefore(i, given.size(), instruction);
    ASSIGN_OR_RETURN(given.emplace_back(),
                     AtLine(internal::ToInternal(*inputs[i]), line));
  }
  ASSIGN_OR_RETURN(
      const internal::Outputs outputs,
      AtLine(client_->ExecuteOp(std::move(request), given, options), line));
  return ToPublic(outputs.values);
}

absl::StatusOr<ModelMetadata> Worker::LoadModel(
    std::string_view name, const std::filesystem::path& file, Line line) const {
  ASSIGN_OR_RETURN(const std::string onnx,
                   AtLine(internal::ReadFile(file), line));
  return LoadModelFromBytes(name, onnx, line);
}

absl::StatusOr<ModelMetadata> Worker::LoadModelFromBytes(std::string_view name,
                                                         std::string_view onnx,
                                                         Line line) const {
  ASSIGN_OR_RETURN(const auto metadata,
                   AtLine(client_->LoadModel(name, onnx), line));
  return ToPublic(metadata);
}

absl::StatusOr<Strings> Worker::ListModels(Line line) const {
  ASSIGN_OR_RETURN(const auto list, AtLine(client_->ListModels(), line));
  Strings names;
  for (const auto& model : list.models()) names.push_back(model.name());
  return names;
}

absl::StatusOr<ModelMetadata> Worker::GetModelMetadata(std::string_view name,
                                                       Line line) const {
  ASSIGN_OR_RETURN(const auto metadata,
                   AtLine(client_->GetModelMetadata(name), line));
  return ToPublic(metadata);
}

absl::StatusOr<std::vector<Value>> Worker::RunModel(
    std::string_view name, const std::map<std::string, Value>& inputs,
    const RunOptions& options, Line line) const {
  v1::RunModelRequest request;
  request.set_name(name);
  std::vector<insitu::Value> given;
  for (const auto& [input_name, value] : inputs) {
    request.add_input_names(input_name);
    ASSIGN_OR_RETURN(given.emplace_back(),
                     AtLine(internal::ToInternal(value), line));
  }
  ASSIGN_OR_RETURN(
      const internal::Outputs outputs,
      AtLine(client_->RunModel(std::move(request), given, options), line));
  return ToPublic(outputs.values);
}

absl::Status Worker::UnloadModel(std::string_view name, Line line) const {
  return AtLine(client_->UnloadModel(name), line);
}

}  // namespace insitu::sdk
