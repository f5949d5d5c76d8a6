#include "server/runtime/child/session.h"

#include <algorithm>
#include <utility>

#include "absl/base/no_destructor.h"
#include "common/base/errors.h"
#include "common/program/onnx_limits.h"
#include "common/program/type_proto.h"
#include "onnx/defs/attr_proto_util.h"
#include "server/runtime/child/cuda_provider.h"
#include "server/runtime/child/onnx_walk.h"
#include "server/runtime/child/ort_values.h"
#include "server/runtime/child/repairs.h"
#include "server/runtime/child/signature.h"

namespace insitu {
namespace {

Ort::Env& Environment() {
  static absl::NoDestructor<Ort::Env> environment([] {
    Ort::Env created(ORT_LOGGING_LEVEL_FATAL, "insitu");
    created.DisableTelemetryEvents();
    return created;
  }());
  return *environment;
}

// The op's default locale, en_US.UTF-8, is missing from most servers and
// images. The one that glibc brings changes case alike.
void SupplyLocale(onnx::GraphProto& graph) {
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    if (node.op_type() == "StringNormalizer" &&
        std::ranges::count(node.attribute(), "locale",
                           &onnx::AttributeProto::name) == 0) {
      *node.add_attribute() =
          onnx::MakeAttribute("locale", std::string("C.UTF-8"));
    }
  }
}

std::unique_ptr<Ort::Session> NewOrtSession(onnx::ModelProto model,
                                            int threads) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(std::max(threads, 1));
  options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  options.AddConfigEntry("session.force_spinning_stop", "1");
  options.AddConfigEntry("session.load_model_format", "ONNX");
  // An arena would hand out memory that is not zeroed, and would keep each
  // loaded model's peak out of the others' reach.
  options.DisableCpuMemArena();
  options.DisableMemPattern();
  SupplyLocale(*model.mutable_graph());
  RepairKernels(model, options);
  const std::string bytes = std::exchange(model, {}).SerializeAsString();
  if (auto on_gpu = TryCudaSession(Environment(), bytes, options))
    return on_gpu;
  try {
    return std::make_unique<Ort::Session>(Environment(), bytes.data(),
                                          bytes.size(), options);
  } catch (const Ort::Exception& error) {
    if (error.GetOrtErrorCode() != ORT_NOT_IMPLEMENTED) throw;
  }
  // Some fusions make an op that has no kernel for the model's element type.
  options.SetGraphOptimizationLevel(ORT_ENABLE_BASIC);
  return std::make_unique<Ort::Session>(Environment(), bytes.data(),
                                        bytes.size(), options);
}

// ONNX Runtime's API cannot make one, but its op can.
Ort::Value EmptySequence(const onnx::TypeProto& element) {
  onnx::ModelProto model;
  model.set_ir_version(kNewestIrVersion);
  model.add_opset_import()->set_version(kNewestOnnxOpset);
  const char* const name = "empty";
  onnx::NodeProto& node = *model.mutable_graph()->add_node();
  node.set_op_type("SequenceEmpty");
  node.add_output(name);
  *node.add_attribute() =
      onnx::MakeAttribute("dtype", int64_t{element.tensor_type().elem_type()});
  model.mutable_graph()->add_output()->set_name(name);
  return std::move(
      NewOrtSession(std::move(model), 1)
          ->Run(Ort::RunOptions(nullptr), nullptr, nullptr, 0, &name, 1)[0]);
}

bool IsIdentity(const onnx::NodeProto& node) {
  return node.op_type() == "Identity" && IsStandardDomain(node.domain()) &&
         node.input_size() == 1 && node.output_size() == 1;
}

}  // namespace

Session::~Session() = default;

void Session::ExtractCopies(onnx::GraphProto& graph) {
  std::map<std::string, std::string> sources;
  for (const auto& input : metadata_.inputs())
    sources[input.name()] = input.name();
  for (const onnx::NodeProto& node : graph.node()) {
    if (IsIdentity(node) && sources.contains(node.input(0))) {
      sources.try_emplace(node.output(0), sources[node.input(0)]);
    }
  }
  EraseIf(*graph.mutable_output(), [&](const onnx::ValueInfoProto& output) {
    auto source = sources.find(output.name());
    if (source != sources.end()) copies_.insert(*source);
    return source != sources.end();
  });
  if (copies_.empty()) return;
  // Each round frees the copy before the one that it removed.
  for (int count = -1; count != graph.node_size();) {
    count = graph.node_size();
    const absl::flat_hash_set<std::string> used = ConsumedNames(graph);
    auto is_unused = [&](const std::string& name) {
      return sources.contains(name) && !used.contains(name);
    };
    EraseIf(*graph.mutable_node(), [&](const onnx::NodeProto& node) {
      return IsIdentity(node) && is_unused(node.output(0));
    });
    EraseIf(*graph.mutable_input(), [&](const onnx::ValueInfoProto& input) {
      return is_unused(input.name());
    });
  }
}

absl::StatusOr<std::unique_ptr<Session>> Session::Load(onnx::ModelProto model,
                                                       int threads) {
  std::unique_ptr<Session> session(new Session());
  session->metadata_ = MetadataOf(model);
  for (const onnx::ValueInfoProto& output : model.graph().output()) {
    session->output_types_[output.name()] = output.type();
  }
  session->ExtractCopies(*model.mutable_graph());
  if (model.graph().output().empty()) return session;
  for (const onnx::ValueInfoProto& input : model.graph().input()) {
    session->ort_inputs_.push_back(input.name());
  }
  session->ort_ = NewOrtSession(std::move(model), threads);
  size_t position = 0;
  for (const std::string& name : session->ort_->GetOutputNames()) {
    onnx::TypeProto& type = session->output_types_[name];
    if (type.value_case() == onnx::TypeProto::VALUE_NOT_SET) {
      type = FromOrtType(session->ort_->GetOutputTypeInfo(position).GetConst());
    }
    ++position;
  }
  return session;
}

absl::Status Session::Compute(const std::vector<const char*>& outputs,
                              std::map<std::string, Value>& values) const {
  std::vector<const char*> names;
  std::vector<Ort::Value> fed;
  for (const std::string& name : ort_inputs_) {
    auto given = values.find(name);
    if (given == values.end()) continue;
    const auto* optional = given->second.As<Optional>();
    // An empty optional is one that is not fed.
    const Value* value =
        optional != nullptr ? optional->value.get() : &given->second;
    if (value == nullptr) continue;
    const auto* sequence = value->As<Sequence>();
    absl::StatusOr<Ort::Value> converted =
        sequence != nullptr && sequence->elements.empty()
            ? EmptySequence(*sequence->element_type)
            : ToOrt(*value);
    RETURN_IF_ERROR(
        WithPrefix(converted.status(), absl::StrCat("input `", name, "`")));
    names.push_back(name.c_str());
    fed.push_back(*std::move(converted));
  }
  const std::vector<Ort::Value> results =
      ort_->Run(Ort::RunOptions(nullptr), names.data(), fed.data(), fed.size(),
                outputs.data(), outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    absl::StatusOr<Value> result =
        FromOrt(results[i], output_types_.at(outputs[i]));
    RETURN_IF_ERROR(
        WithPrefix(result.status(), absl::StrCat("output `", outputs[i], "`")));
    // Only an input with a default can have the name already, and it is the
    // same.
    values.try_emplace(outputs[i], *std::move(result));
  }
  return absl::OkStatus();
}

absl::StatusOr<NamedValues> Session::Run(
    NamedValues inputs, std::vector<std::string> output_names) const {
  ASSIGN_OR_RETURN(auto values, BindInputs(metadata_, std::move(inputs)));
  if (output_names.empty()) {
    for (const auto& output : metadata_.outputs())
      output_names.push_back(output.name());
  }
  std::vector<const char*> computed;
  absl::flat_hash_set<std::string_view> seen;
  for (const std::string& name : output_names) {
    if (!output_types_.contains(name)) {
      return PlanError("the model has no output `", name, "`; its outputs are ",
                       NamesText(metadata_.outputs()));
    }
    if (!copies_.contains(name) && seen.insert(name).second)
      computed.push_back(name.c_str());
  }
  if (!computed.empty()) {
    RETURN_IF_ERROR(Compute(computed, values));
  }
  std::vector<Value> outputs;
  for (const std::string& name : output_names) {
    auto copy = copies_.find(name);
    outputs.push_back(values.at(copy == copies_.end() ? name : copy->second));
    const onnx::TypeProto& declared = output_types_.at(name);
    if (copy != copies_.end() &&
        declared.value_case() != onnx::TypeProto::VALUE_NOT_SET &&
        !Conforms(outputs.back(), declared)) {
      return PlanError("output `", name, "` is declared as ",
                       OnnxTypeText(declared), ", but is a copy of ",
                       OnnxTypeText(TypeOf(outputs.back())));
    }
  }
  return NamedValues{std::move(output_names), std::move(outputs)};
}

}  // namespace insitu
