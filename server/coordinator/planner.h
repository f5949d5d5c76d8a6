#ifndef SERVER_COORDINATOR_PLANNER_H_
#define SERVER_COORDINATOR_PLANNER_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/program/lowered_program.h"
#include "insitu/v1/link.pb.h"
#include "server/coordinator/cluster.h"
#include "server/coordinator/pass_planner.h"

namespace insitu {

// What some sites do in one round. Ids in `proto` are the graph's.
struct PlannedStage {
  // For each site, the version of each dataset that the stage reads.
  std::map<std::string, std::map<std::string, std::string>> sites;
  std::vector<ValueId> inputs;
  std::vector<NodeId> nodes;  // Parallel to proto.instructions.
  std::vector<ValueId> outputs;
  std::map<std::string, ModelRef> models;  // By id.
  // The outputs that leave masked, and the same by the sites that add them up.
  std::set<ValueId> secure;
  std::vector<v1::SecureRun::Group> secure_groups;
  // Those where a dataset that it reads is in `approved` mode.
  std::set<std::string> approving_sites;
  v1::Stage proto;
};

// What one round does with the rows of one movable source.
struct PlannedPass {
  PlannedStage stage;  // Of no site. The arrays that it splits are no `inputs`.
  PassPlacement placement;
};

// For check_numerics: a node on rows, and the `numerics.check`s that watch it.
// Those are of its outputs, or for a reduction of its sharded inputs.
struct WatchedNode {
  NodeId node = kNone;
  std::vector<ValueId> flags;
};

struct Round {
  // What the coordinator runs first.
  std::vector<NodeId> local_nodes;
  // No site is in two of them.
  std::vector<PlannedStage> stages;
  std::vector<PlannedPass> passes;
  std::vector<WatchedNode> watched;  // In the graph's order.

  bool ReachesWorkers() const;
};

struct Plan {
  LoweredProgram program;
  // The last one has no stages or passes: it only finishes the results.
  std::vector<Round> rounds;
  // After the rounds, if the program has a sink and movable rows for it. A
  // table's outputs are each column's values and missing flags in turn.
  std::optional<PlannedPass> sink;
  // For each of the graph's values, the last round that sends it, or kNone.
  std::vector<int> last_round_sent;
  // For each value, how often local nodes, stages and the outputs take it.
  std::vector<int> uses;
  // In all stages together.
  size_t stage_instructions = 0;
  // Of its ProgramKey, in hexadecimal: the sites' name for the program.
  std::string program_sha256;

  int round_trips() const;
};

// The local values that it broadcasts or splits.
std::vector<ValueId> ValuesTaken(const Graph& graph, const PlannedPass& pass);

// For each node, whether any of `outputs` depends on it.
std::vector<bool> NodesBehind(const Graph& graph,
                              const std::vector<ValueId>& outputs);

// A pure function. The plan holds for the same ProgramKey, `check_numerics`
// and PoolView, unless it depends_on_constants, for as long as the snapshot's
// generation lasts.
//
// Each reduction runs in the first round in which its inputs exist, so the
// number of round trips is the depth of dependent reductions. Sharded values
// are never stored: a later round recomputes those that it needs.
//
// A plan for Wanted::kTypes has no rounds, and cannot run.
//
// UNAVAILABLE, with the sites in its detail, if the plan depends on sites that
// have not registered.
absl::StatusOr<Plan> MakePlan(const v1::Program& program,
                              const Constants& constants,
                              const ClusterSnapshot& cluster,
                              Wanted wanted = Wanted::kResults,
                              const OpLibrary& library = {},
                              const StopToken* stop = nullptr,
                              const PoolView& pool = {});

}  // namespace insitu

#endif  // SERVER_COORDINATOR_PLANNER_H_
