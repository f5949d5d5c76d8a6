#include "server/engine/pass_costs.h"

#include <utility>

namespace insitu {

int64_t PassCosts::Stopwatch::RowsOfBlock(const Graph& graph, const Node& node,
                                          absl::Span<const Tensor> values) {
  for (ValueId value : node.ReducesRows() ? node.inputs : node.outputs) {
    const int axis = RowAxisOf(graph.type(value).shape);
    if (axis >= 0) return values[value].dim(axis);
  }
  return 0;
}

void PassCosts::Stopwatch::Lap(const Node& node, int64_t rows) {
  const auto now = std::chrono::steady_clock::now();
  NodeCost& cost = costs_[&node];
  cost.time_ns +=
      std::chrono::nanoseconds(now - std::exchange(last_, now)).count();
  cost.rows += rows;
}

void PassCosts::Add(const NodeCosts& costs) {
  absl::MutexLock lock(mutex_);
  for (const auto& [node, cost] : costs) {
    NodeCost& total = costs_[node];
    total.time_ns += cost.time_ns;
    total.rows += cost.rows;
  }
}

NodeCosts PassCosts::Take() {
  absl::MutexLock lock(mutex_);
  return std::exchange(costs_, {});
}

}  // namespace insitu
