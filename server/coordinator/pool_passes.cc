#include "server/coordinator/pool_passes.h"

#include "common/base/errors.h"
#include "common/program/diagnostics.h"

namespace insitu {
namespace {

PoolLeaf LeafOf(const Node& node, absl::Span<const Tensor> values,
                const Constants& constants) {
  PoolLeaf leaf = {.read = node.read};
  if (!node.inputs.empty()) leaf.array = values[node.inputs[0]];
  const auto fingerprint = node.attributes.Get<std::string>("data");
  for (const auto& [id, data] : constants.pool_data) {
    if (data->fingerprint == fingerprint) leaf.data = data;
  }
  return leaf;
}

}  // namespace

absl::StatusOr<Pool*> PoolOf(const JobContext& context) {
  if (context.pool != nullptr) return context.pool;
  return absl::UnavailableError("there is no pool");
}

PoolPass BindPass(const PlannedJob& job, const PlannedPass& pass,
                  absl::Span<const Tensor> values) {
  const Graph& graph = job.plan.program.graph;
  PoolPass bound = {.stage = pass.stage.proto,
                    .partition_rows = pass.placement.partition_rows};
  for (ValueId input : pass.stage.inputs) bound.inputs.push_back(values[input]);
  for (const auto& [id, model] : pass.stage.models) {
    bound.models.push_back(model);
  }
  for (NodeId id : pass.stage.nodes) {
    const Node& node = graph.nodes()[id];
    bound.lines.push_back(LocationText(job.program, node.origin));
    if (node.IsLeaf()) {
      bound.leaves.push_back(LeafOf(node, values, job.constants));
    }
  }
  return bound;
}

absl::Status WithStackOfPass(const absl::Status& status, const PlannedJob& job,
                             const PlannedPass& pass) {
  if (status.ok()) return status;
  const std::vector<NodeId>& nodes = pass.stage.nodes;
  const int64_t position = DetailOf(status).instruction.value_or(kNone);
  if (position < 0 || position >= std::ssize(nodes)) return status;
  return WithStack(status, job.program,
                   job.plan.program.graph.nodes()[nodes[position]].origin);
}

}  // namespace insitu
