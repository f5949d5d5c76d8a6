#include "server/worker/profile_gate.h"

#include <algorithm>
#include <bit>
#include <vector>

namespace insitu {
namespace {

constexpr int64_t kNanosecondsPerMillisecond = 1'000'000;

NodeCost CostOfNode(const NodeCosts& measured, const Node& node) {
  const auto found = measured.find(&node);
  return found == measured.end() ? NodeCost() : found->second;
}

// A result of no rows passes the gate, and a filter before it may have kept
// just one. Before a result of min_rows, every value has at least as many.
v1::StageCosts CoarseCosts(const CompiledStage& stage,
                           const OpenDatasets& datasets,
                           absl::Span<const Release> releases,
                           const NodeCosts& measured) {
  std::vector<ValueId> broad;
  for (const CompiledStage::Pass& pass : stage.passes) {
    const int64_t least =
        std::max<int64_t>(datasets.at(pass.dataset).policy.min_rows, 1);
    for (size_t i = 0; i < pass.positions.size(); ++i) {
      const ValueId output = pass.rows.outputs()[i];
      const auto& disclosure = stage.graph.ProducerOf(output).disclosure;
      if (disclosure && disclosure->flags) continue;  // Its rows do not leave.
      if (releases[pass.positions[i][0]].rows >= least) broad.push_back(output);
    }
  }
  v1::StageCosts costs;
  costs.set_detail(v1::PROFILE_DETAIL_COARSE);
  for (NodeId id : stage.graph.ShardedAncestry(broad)) {
    const Node& node = stage.graph.nodes()[id];
    v1::StageCosts::Cost& cost = *costs.add_costs();
    cost.set_instruction(node.origin);
    cost.set_time_ns(CoarseTime(CostOfNode(measured, node).time_ns));
  }
  return costs;
}

}  // namespace

int64_t CoarseTime(int64_t nanoseconds) {
  const auto whole = static_cast<uint64_t>(std::max<int64_t>(nanoseconds, 0) /
                                           kNanosecondsPerMillisecond);
  return static_cast<int64_t>(std::bit_floor(whole)) *
         kNanosecondsPerMillisecond;
}

v1::StageCosts ExactCosts(const CompiledStage& stage,
                          const NodeCosts& measured) {
  v1::StageCosts costs;
  costs.set_detail(v1::PROFILE_DETAIL_EXACT);
  for (const CompiledStage::Pass& pass : stage.passes) {
    for (NodeId id : stage.graph.ShardedAncestry(pass.rows.outputs())) {
      const Node& node = stage.graph.nodes()[id];
      const NodeCost taken = CostOfNode(measured, node);
      v1::StageCosts::Cost& cost = *costs.add_costs();
      cost.set_instruction(node.origin);
      cost.set_time_ns(taken.time_ns);
      cost.set_rows(taken.rows);
    }
  }
  return costs;
}

v1::StageCosts GateCosts(const CompiledStage& stage,
                         const OpenDatasets& datasets,
                         absl::Span<const Release> releases,
                         const NodeCosts& measured) {
  // Masks hide how many rows the site has, and a time would hint at it.
  if (std::ranges::any_of(releases, &Release::masked)) return {};
  bool is_public = true;
  for (const auto& [name, dataset] : datasets) {
    // An operator approved the stage's results, and nothing besides.
    if (dataset.policy.mode == Policy::Mode::kApproved) return {};
    is_public &= dataset.policy.mode == Policy::Mode::kPublic;
  }
  return is_public ? ExactCosts(stage, measured)
                   : CoarseCosts(stage, datasets, releases, measured);
}

}  // namespace insitu
