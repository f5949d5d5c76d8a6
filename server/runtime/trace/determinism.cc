#include "server/runtime/trace/determinism.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "common/ops/shape_rules.h"
#include "server/runtime/trace/step.h"

namespace insitu {
namespace {

constexpr std::string_view kRandomOps[] = {
    "Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike",
    "RandomUniform", "RandomUniformLike",
    // ONNX Runtime's own.
    "BiasDropout", "BitmaskBiasDropout", "BitmaskDropout", "Sampling"};

void CollectGraphs(const onnx::GraphProto& graph,
                   std::vector<const onnx::GraphProto*>& graphs) {
  graphs.push_back(&graph);
  for (const onnx::NodeProto& node : graph.node()) {
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (attribute.has_g()) CollectGraphs(attribute.g(), graphs);
    }
  }
}

bool IsFalse(const onnx::TensorProto& tensor) {
  return tracing::FactOfTensor(tensor).Integers() == std::vector<int64_t>{0};
}

// For each name, whether it is the constant false wherever it is defined.
absl::flat_hash_map<std::string_view, bool> FalseNames(
    const std::vector<const onnx::GraphProto*>& graphs) {
  absl::flat_hash_map<std::string_view, bool> names;
  auto define = [&names](std::string_view name, bool is_false) {
    names.try_emplace(name, true).first->second &= is_false;
  };
  for (const onnx::GraphProto* graph : graphs) {
    for (const auto& tensor : graph->initializer()) {
      define(tensor.name(), IsFalse(tensor));
    }
    for (const auto& sparse : graph->sparse_initializer()) {
      define(sparse.values().name(), false);
    }
    for (const auto& input : graph->input()) {
      // Only the main graph's inputs can have defaults.
      if (graph != graphs.front() || !names.contains(input.name())) {
        define(input.name(), false);
      }
    }
    for (const onnx::NodeProto& node : graph->node()) {
      const bool is_false = node.op_type() == "Constant" &&
                            node.attribute_size() == 1 &&
                            IsFalse(node.attribute(0).t());
      for (const std::string& name : node.output()) define(name, is_false);
    }
  }
  return names;
}

}  // namespace

absl::Status CheckDeterministic(const onnx::ModelProto& model) {
  std::vector<const onnx::GraphProto*> graphs;
  CollectGraphs(model.graph(), graphs);
  absl::flat_hash_map<std::string_view, bool> is_false = FalseNames(graphs);
  for (const onnx::GraphProto* graph : graphs) {
    for (int position = 0; position < graph->node_size(); ++position) {
      const onnx::NodeProto& node = graph->node(position);
      const bool trains = node.op_type() == "Dropout" &&
                          node.input_size() > 2 && !node.input(2).empty() &&
                          !is_false[node.input(2)];
      if (trains || std::ranges::count(kRandomOps, node.op_type()) > 0) {
        return RowAxisError(absl::StrCat(
            tracing::NodeText(node, position), " draws random numbers",
            trains ? " unless its training_mode is the constant false" : "",
            ", so a row's result would depend on its position"));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace insitu
