#include "server/runtime/child/tasks.h"

#include <algorithm>
#include <exception>
#include <optional>
#include <random>
#include <string>
#include <utility>

#include "common/base/errors.h"
#include "onnx/defs/attr_proto_util.h"
#include "onnx/defs/schema.h"
#include "onnx/shape_inference/implementation.h"
#include "server/runtime/channel.h"
#include "server/runtime/child/exceptions.h"
#include "server/runtime/child/model_check.h"
#include "server/runtime/child/signature.h"
#include "server/runtime/trace/determinism.h"

namespace insitu {
namespace {

using Request = internal::RuntimeRequest;

// Well within what gRPC lets a status carry, however it is escaped.
constexpr size_t kMaxErrorBytes = 1500;
// A model with several threads keeps them while it is loaded.
constexpr int64_t kMaxThreadedModels = 16;
constexpr int64_t kMaxModels = 256;

bool TakesArrays(const Request& request) {
  return request.task() == Request::TRACE ||
         request.task() == Request::RUN_ARRAYS;
}

std::string KeyOf(const Request& request) {
  Request use;
  use.set_task(TakesArrays(request) ? Request::RUN_ARRAYS : Request::RUN);
  use.set_model(request.model());
  use.set_threads(request.threads());
  *use.mutable_input_types() = request.input_types();
  use.set_row_by_row(request.row_by_row());
  return use.SerializeAsString();
}

absl::StatusOr<onnx::ModelProto> ModelIn(const Tensor& file) {
  return ParseAndCheckModel(
      {file.data<char>(), static_cast<size_t>(file.size())});
}

// ONNX Runtime starts every random op that has no seed from one number, so two
// models would draw alike. Returns whether any op had a seed of its own.
bool SeedRandomOps(onnx::GraphProto& graph) {
  bool had_seed = false;
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) had_seed |= SeedRandomOps(*attribute.mutable_g());
    }
    const onnx::OpSchema* schema =
        onnx::OpSchemaRegistry::Schema(node.op_type());
    if (schema == nullptr || !schema->attributes().contains("seed")) continue;
    if (std::ranges::count(node.attribute(), "seed",
                           &onnx::AttributeProto::name) > 0) {
      had_seed = true;
    } else if (schema->attributes().at("seed").type ==
               onnx::AttributeProto::FLOAT) {
      *node.add_attribute() = onnx::MakeAttribute(
          "seed", static_cast<float>(std::random_device()() >> 1));
    }
  }
  return had_seed;
}

absl::Status InferOutputTypes(const Tensor& file,
                              internal::RuntimeReply& reply) {
  ASSIGN_OR_RETURN(onnx::ModelProto model, ModelIn(file));
  const onnx::GraphProto& graph = model.graph();
  // As when it runs, a copy may be of any type.
  if (graph.node_size() == 1 && graph.node(0).op_type() == "Identity" &&
      graph.input_size() == 1) {
    *reply.add_types() = graph.input(0).type();
    return absl::OkStatus();
  }
  onnx::shape_inference::InferShapes(
      model, onnx::OpSchemaRegistry::Instance(),
      onnx::ShapeInferenceOptions(/*check_type_val=*/true,
                                  /*strict_mode_val=*/1,
                                  /*data_prop_val=*/true));
  for (const onnx::ValueInfoProto& output : graph.output())
    *reply.add_types() = output.type();
  return absl::OkStatus();
}

}  // namespace

Tasks::Tasks(int64_t memory_bytes)
    : cache_bytes_(memory_bytes / 4), loaded_(cache_bytes_) {}

absl::StatusOr<std::shared_ptr<const Tasks::Loaded>> Tasks::Load(
    const Request& request, const Tensor& file) {
  ASSIGN_OR_RETURN(onnx::ModelProto model, ModelIn(file));
  // A loaded op goes on where it stopped, but a seed must give the same
  // numbers.
  const bool must_repeat =
      !CheckDeterministic(model).ok() && SeedRandomOps(*model.mutable_graph());
  auto loaded = std::make_shared<Loaded>();
  if (TakesArrays(request)) {
    ASSIGN_OR_RETURN(const TensorTypes types,
                     FromArrayTypes(request.input_types()));
    ASSIGN_OR_RETURN(
        loaded->arrays,
        ArraySession::Load(std::move(model), {types, request.row_by_row()}));
  } else {
    ASSIGN_OR_RETURN(loaded->values,
                     Session::Load(std::move(model), request.threads()));
  }
  if (must_repeat) return loaded;
  std::string key = KeyOf(request);
  const int64_t least =
      cache_bytes_ / (request.threads() > 1 ? kMaxThreadedModels : kMaxModels);
  // However large, the last model stays.
  const int64_t cost = std::min(std::max(2 * file.size(), least),
                                cache_bytes_ - std::ssize(key));
  loaded_.Insert(std::move(key), loaded, cost);
  return loaded;
}

absl::StatusOr<std::vector<Value>> Tasks::DoOrThrow(
    const Request& request, std::vector<Value> values,
    internal::RuntimeReply& reply) {
  std::shared_ptr<const Loaded> loaded;
  if (request.has_file()) {
    const Tensor file = *values.back().As<Tensor>();
    values.pop_back();
    if (request.task() == Request::INFER_TYPES) {
      RETURN_IF_ERROR(InferOutputTypes(file, reply));
      return values;
    }
    ASSIGN_OR_RETURN(loaded, Load(request, file));
  } else if (request.task() != Request::INFER_TYPES) {
    loaded = loaded_.Find(KeyOf(request));
  }
  if (loaded == nullptr) {
    reply.set_needs_file(true);
  } else if (request.task() == Request::INSPECT) {
    *reply.mutable_metadata() = loaded->values->metadata();
  } else if (request.task() == Request::TRACE) {
    *reply.mutable_output_types() =
        ToArrayTypes(loaded->arrays->types().outputs);
    reply.set_row_bytes(loaded->arrays->types().row_bytes);
  } else if (request.task() == Request::RUN_ARRAYS) {
    return loaded->arrays->Run(std::move(values));
  } else {
    ASSIGN_OR_RETURN(
        NamedValues outputs,
        loaded->values->Run(
            {{request.input_names().begin(), request.input_names().end()},
             std::move(values)},
            {request.output_names().begin(), request.output_names().end()}));
    reply.mutable_output_names()->Assign(outputs.names.begin(),
                                         outputs.names.end());
    return std::move(outputs.values);
  }
  return std::vector<Value>();
}

absl::StatusOr<std::vector<Value>> Tasks::Do(const Request& request,
                                             std::vector<Value> values,
                                             internal::RuntimeReply& reply) {
  absl::Status error;
  try {
    absl::StatusOr<std::vector<Value>> outputs =
        DoOrThrow(request, std::move(values), reply);
    if (outputs.ok()) return outputs;
    error = outputs.status();
  } catch (const std::exception& thrown) {
    error = StatusOfException(thrown.what());
  }
  return WithDetail(absl::Status(error.code(), ValidText(error.message().substr(
                                                   0, kMaxErrorBytes))),
                    DetailOf(error));
}

}  // namespace insitu
