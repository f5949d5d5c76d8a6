#include "server/coordinator/numerics_plan.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "common/base/errors.h"
#include "common/ops/numerics_ops.h"
#include "server/engine/non_finite.h"

namespace insitu {
namespace {

// On rows, lowering writes a NaN for a missing cell. In the coordinator it does
// for an undefined statistic, such as `nanvar` without degrees of freedom.
bool IsUndefinedResult(const Graph& graph, const Node& node, ValueId input) {
  const std::optional<Tensor>& literal = graph.values()[input].literal;
  return literal && node.row_set == kNone &&
         node.op->element_flow == ElementFlow::kElementwise &&
         NonFiniteIn(*literal).nan;
}

// A reduction is judged in the coordinator, once it is pooled. That takes only
// what its sharded inputs hold.
std::vector<CheckOperands> ChecksOnRows(const Graph& graph, const Node& node) {
  std::vector<CheckOperands> checks = OutputsToCheck(graph, node);
  if (checks.empty() || !node.ReducesRows()) return checks;
  checks.clear();
  for (ValueId input : node.inputs) {
    if (IsFloat(graph.type(input).dtype) &&
        graph.PlacementOf(input) == Placement::kSharded) {
      checks.push_back({{input}});
    }
  }
  return checks;
}

}  // namespace

std::vector<CheckOperands> OutputsToCheck(const Graph& graph,
                                          const Node& node) {
  const OpDef& op = *node.op;
  const bool takes_only_bools = std::ranges::all_of(
      node.inputs,
      [&](ValueId input) { return graph.type(input).dtype == DType::kBool; });
  if (node.IsLeaf() || op.element_flow == ElementFlow::kMoves ||
      node.rule.kind == AxisRule::Kind::kFilter ||
      (takes_only_bools && !op.runs_model) ||
      (op.gives_missing && op.disclosure == nullptr)) {
    return {};
  }
  std::vector<CheckOperands> checks;
  for (ValueId output : node.outputs) {
    if (!IsFloat(graph.type(output).dtype)) continue;
    CheckOperands& check = checks.emplace_back(
        CheckOperands{{output}, op.element_flow == ElementFlow::kElementwise});
    for (ValueId input : node.inputs) {
      if (IsFloat(graph.type(input).dtype) &&
          !IsUndefinedResult(graph, node, input)) {
        check.values.push_back(input);
      }
    }
  }
  return checks;
}

absl::Status PlanNumericsChecks(Plan& plan, bool has_sink,
                                std::vector<std::vector<ValueId>>& fetches) {
  Graph& graph = plan.program.graph;
  std::vector<std::vector<ValueId>> wanted = fetches;
  absl::flat_hash_set<ValueId> fetched;
  for (const auto& values : fetches)
    fetched.insert(values.begin(), values.end());
  if (has_sink) {
    wanted.push_back(plan.program.OutputValues());
    std::erase_if(wanted.back(),
                  [&](ValueId value) { return !graph.IsMovable(value); });
  }
  absl::flat_hash_set<NodeId> seen;
  for (size_t round = 0; round < wanted.size(); ++round) {
    for (NodeId id : graph.ShardedAncestry(wanted[round])) {
      if (!seen.insert(id).second ||
          OutputsToCheck(graph, graph.nodes()[id]).empty()) {
        continue;
      }
      if (round == fetches.size()) {
        fetches.emplace_back();
        plan.rounds.emplace_back();
      }
      const int origin = graph.nodes()[id].origin;
      graph.SetOrigin(origin);
      WatchedNode watched = {id};
      for (CheckOperands& check : ChecksOnRows(graph, graph.nodes()[id])) {
        Attributes attributes;
        if (check.elementwise) attributes.Set("elementwise", true);
        const auto added = graph.AddNode(
            NumericsCheckOp(), std::move(check.values), std::move(attributes));
        RETURN_IF_ERROR(WithDetail(added.status(), {.instruction = origin}));
        const ValueId flags = watched.flags.emplace_back((*added)[0]);
        if (fetched.insert(flags).second) fetches[round].push_back(flags);
      }
      plan.rounds[round].watched.push_back(std::move(watched));
    }
  }
  return absl::OkStatus();
}

}  // namespace insitu
