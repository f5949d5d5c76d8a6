#include "server/engine/local_values.h"

#include "common/base/errors.h"
#include "server/engine/kernel.h"

namespace insitu {

std::vector<Tensor> BindValues(const Graph& graph,
                               absl::Span<const Tensor> parameters) {
  std::vector<Tensor> values;
  values.reserve(graph.values().size());
  for (const ValueInfo& info : graph.values()) {
    values.push_back(info.parameter != kNone ? parameters[info.parameter]
                                             : info.literal.value_or(Tensor()));
  }
  return values;
}

absl::Status RunLocalNode(const Graph& graph, const Node& node,
                          std::vector<Tensor>& values, const StopToken* stop) {
  Tensors inputs;
  for (ValueId input : node.inputs) inputs.push_back(values[input]);
  absl::StatusOr<Tensors> outputs = RunKernel(graph, node, inputs, stop);
  if (!outputs.ok()) {
    return WithDetail(outputs.status(), {.instruction = node.origin});
  }
  for (size_t i = 0; i < outputs->size(); ++i) {
    values[node.outputs[i]] = std::move((*outputs)[i]);
  }
  return absl::OkStatus();
}

}  // namespace insitu
