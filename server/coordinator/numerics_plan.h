// Plans check_numerics. What watches a value on rows is a reduction like any
// other, so it passes a site's gate, approvals, masks and audit as they all do.
#ifndef SERVER_COORDINATOR_NUMERICS_PLAN_H_
#define SERVER_COORDINATOR_NUMERICS_PLAN_H_

#include <vector>

#include "absl/status/status.h"
#include "server/coordinator/planner.h"

namespace insitu {

// What `numerics.check` takes to judge one output of a node.
struct CheckOperands {
  std::vector<ValueId> values;  // That output, and the node's inputs of floats.
  bool elementwise = false;
};

// One for each output in which the node could produce a NaN or an infinity.
std::vector<CheckOperands> OutputsToCheck(const Graph& graph, const Node& node);

// Adds checks to what each round fetches, and fills in Round::watched. A node
// is checked in the first round that runs it anyway. What only a sink needs
// gets a round before it, so that nothing is written or kept unchecked.
absl::Status PlanNumericsChecks(Plan& plan, bool has_sink,
                                std::vector<std::vector<ValueId>>& fetches);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_NUMERICS_PLAN_H_
