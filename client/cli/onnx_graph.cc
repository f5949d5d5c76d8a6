#include "client/cli/onnx_graph.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "client/cli/onnx_tensor.h"
#include "client/cli/text.h"
#include "client/cpp/lazy/conversions.h"
#include "common/base/errors.h"
#include "common/program/onnx_limits.h"

namespace insitu::cli {
namespace {

template <typename Infos>
Strings NamesOf(const Infos& infos) {
  Strings names;
  for (const onnx::ValueInfoProto& info : infos) names.push_back(info.name());
  return names;
}

// In the model's order.
absl::StatusOr<std::vector<Ref>> BindInputs(const v1::ModelMetadata& model,
                                            const Bindings& bindings,
                                            JobBuilder& builder) {
  const Strings names = NamesOf(model.inputs());
  for (const std::string& bound : bindings.Names()) {
    if (std::ranges::count(names, bound) > 0) continue;
    if (std::ranges::count(NamesOf(model.inputs_with_defaults()), bound) > 0) {
      return PlanError(
          "the input `", bound,
          "` has a default value, which only `model run` can override");
    }
    return PlanError("the graph has no input `", bound,
                     "` to bind; it has: ", absl::StrJoin(names, ", "));
  }
  std::vector<Ref> inputs;
  for (const onnx::ValueInfoProto& input : model.inputs()) {
    ASSIGN_OR_RETURN(inputs.emplace_back(),
                     builder.AddInput(input.name(), input.type()));
  }
  return inputs;
}

std::string_view DomainName(std::string_view domain) {
  return domain.empty() ? kOnnxDomain : domain;
}

// Adds the names that the node's subgraphs take from outside them.
void AddCaptured(const onnx::NodeProto& node, std::set<std::string>& captured) {
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    const onnx::GraphProto& graph = attribute.g();
    std::set<std::string> used;
    for (const auto& output : graph.output()) used.insert(output.name());
    for (const onnx::NodeProto& inner : graph.node()) {
      used.insert(inner.input().begin(), inner.input().end());
      AddCaptured(inner, used);
    }
    for (const auto& input : graph.input()) used.erase(input.name());
    for (const auto& tensor : graph.initializer()) used.erase(tensor.name());
    for (const onnx::NodeProto& inner : graph.node()) {
      for (const std::string& output : inner.output()) used.erase(output);
    }
    used.erase("");
    captured.merge(used);
  }
}

// A graph that was made for one row would otherwise reduce over all of them.
absl::Status CheckTakesAnyRows(const v1::ModelMetadata& model,
                               const Bindings& bindings) {
  for (const onnx::ValueInfoProto& input : model.inputs()) {
    const auto& dims = input.type().tensor_type().shape().dim();
    if (!bindings.datasets.contains(input.name()) || dims.empty() ||
        dims[0].dim_value() <= 0) {
      continue;
    }
    return PlanError(
        "input `", input.name(), "` declares ", dims[0].dim_value(),
        " row(s). To run the graph on all rows together, declare a "
        "symbolic length such as N",
        dims[0].dim_value() == 1 ? "; to run it on each row, give --row-by-row"
                                 : "");
  }
  return absl::OkStatus();
}

class GraphTranslator {
 public:
  GraphTranslator(const onnx::ModelProto& model, JobBuilder& builder)
      : model_(model), builder_(builder) {
    for (const onnx::TensorProto& tensor : model.graph().initializer()) {
      initializers_[tensor.name()] = &tensor;
    }
  }

  void Define(const std::string& name, Ref value) { values_[name] = value; }

  // Adds only the nodes that `wanted` depend on.
  absl::StatusOr<std::vector<Ref>> Translate(const Strings& wanted) {
    const auto& nodes = model_.graph().node();
    std::set<std::string> needed(wanted.begin(), wanted.end());
    std::vector<int> order;
    for (int i = nodes.size() - 1; i >= 0; --i) {
      if (std::ranges::none_of(nodes[i].output(), [&](const std::string& name) {
            return !name.empty() && needed.contains(name);
          })) {
        continue;
      }
      needed.insert(nodes[i].input().begin(), nodes[i].input().end());
      order.push_back(i);
    }
    for (auto i = order.rbegin(); i != order.rend(); ++i) {
      const std::string place = PlaceOf(nodes[*i]);
      RETURN_IF_ERROR(WithPrefix(AddNode(nodes[*i], place), place));
    }
    std::vector<Ref> outputs;
    for (const std::string& name : wanted) {
      ASSIGN_OR_RETURN(outputs.emplace_back(), Find(name));
    }
    return outputs;
  }

 private:
  // Requires a node with an output.
  static std::string PlaceOf(const onnx::NodeProto& node) {
    return Printable(node.name().empty()
                         ? "the node that makes `" + node.output(0) + "`"
                         : "node `" + node.name() + "`");
  }

  absl::StatusOr<Ref> AddTensor(const std::string& name,
                                const onnx::TensorProto& proto) {
    const absl::StatusOr<Tensor> tensor = FromOnnxTensor(proto);
    RETURN_IF_ERROR(WithPrefix(tensor.status(), "tensor `" + name + "`"));
    return values_[name] =
               builder_.AddConstant(std::make_shared<const Value>(*tensor));
  }

  absl::StatusOr<Ref> Find(const std::string& name) {
    if (values_.contains(name)) return values_[name];
    if (initializers_.contains(name)) {
      return AddTensor(name, *initializers_[name]);
    }
    return PlanError("`", name,
                     "` is no input, dense initializer or earlier output");
  }

  absl::StatusOr<v1::Instruction> InstructionFor(const onnx::NodeProto& node) {
    const std::string_view domain = DomainName(node.domain());
    if (domain != kOnnxDomain && domain != kOnnxMlDomain) {
      return PlanError(
          "a graph that mixes rows runs node by node, so it can "
          "call no function and no op of the domain `",
          domain, "`");
    }
    std::set<std::string> captured;
    AddCaptured(node, captured);
    if (!captured.empty()) {
      return PlanError(
          "a graph that mixes rows runs node by node, so a "
          "subgraph cannot use `",
          *captured.begin(), "` from outside it");
    }
    RETURN_IF_ERROR(sdk::internal::CheckUtf8(node.op_type()));
    v1::Instruction instruction;
    instruction.mutable_op()->set_name(node.op_type());
    instruction.set_domain(domain);
    for (const onnx::OperatorSetIdProto& opset : model_.opset_import()) {
      if (DomainName(opset.domain()) != domain) continue;
      instruction.set_opset(opset.version());
    }
    *instruction.mutable_attributes() = node.attribute();
    return instruction;
  }

  absl::Status AddNode(const onnx::NodeProto& node, const std::string& place) {
    ASSIGN_OR_RETURN(v1::Instruction instruction, InstructionFor(node));
    if (node.op_type() == "Constant" && node.attribute_size() == 1 &&
        node.attribute(0).has_t()) {
      return AddTensor(node.output(0), node.attribute(0).t()).status();
    }
    std::vector<Ref> inputs;
    for (int i = 0; i < node.input_size(); ++i) {
      if (node.input(i).empty()) continue;
      sdk::internal::OmitInputsBefore(i, inputs.size(), instruction);
      ASSIGN_OR_RETURN(inputs.emplace_back(), Find(node.input(i)));
    }
    // It only labels the columns, and a job's values are arrays.
    if (node.op_type() == "ZipMap" && inputs.size() == 1) {
      Define(node.output(0), inputs[0]);
      return absl::OkStatus();
    }
    int count = node.output_size();
    while (node.output(count - 1).empty()) --count;
    instruction.set_location(builder_.program().AddPlace(place));
    const std::vector<Ref> outputs =
        builder_.program().Add(std::move(instruction), inputs, count);
    for (int i = 0; i < count; ++i) Define(node.output(i), outputs[i]);
    return absl::OkStatus();
  }

  const onnx::ModelProto& model_;
  JobBuilder& builder_;
  std::map<std::string, const onnx::TensorProto*> initializers_;
  std::map<std::string, Ref> values_;
};

}  // namespace

absl::StatusOr<BoundJob> WholeGraphJob(
    const std::shared_ptr<const sdk::internal::ModelFile>& model,
    const Bindings& bindings, const ProgramOptions& options) {
  const v1::ModelMetadata& metadata = model->metadata;
  JobBuilder builder(bindings);
  ASSIGN_OR_RETURN(const std::vector<Ref> inputs,
                   BindInputs(metadata, bindings, builder));
  builder.AddModel(model);
  const std::vector<Ref> outputs = builder.AddCall(
      options.file, "model", inputs,
      {{"model", metadata.sha256()}, {"row_by_row", options.row_by_row}},
      metadata.outputs_size());
  return std::move(builder).Finish(NamesOf(metadata.outputs()), outputs,
                                   options.job.outputs);
}

absl::StatusOr<BoundJob> NodeByNodeJob(const sdk::internal::ModelFile& model,
                                       const Bindings& bindings,
                                       const ProgramOptions& options) {
  RETURN_IF_ERROR(CheckTakesAnyRows(model.metadata, bindings));
  onnx::ModelProto parsed;
  if (!parsed.ParseFromString(model.onnx)) {
    return PlanError(options.file, " is not an ONNX model");
  }
  JobBuilder builder(bindings);
  ASSIGN_OR_RETURN(const std::vector<Ref> inputs,
                   BindInputs(model.metadata, bindings, builder));
  GraphTranslator translator(parsed, builder);
  for (int i = 0; i < model.metadata.inputs_size(); ++i) {
    translator.Define(model.metadata.inputs(i).name(), inputs[i]);
  }
  const Strings wanted = options.job.outputs.empty()
                             ? NamesOf(model.metadata.outputs())
                             : options.job.outputs;
  ASSIGN_OR_RETURN(const std::vector<Ref> outputs,
                   translator.Translate(wanted));
  return std::move(builder).Finish(wanted, outputs, {});
}

}  // namespace insitu::cli
