// A plan in Graphviz's DOT language.
#ifndef SERVER_COORDINATOR_PROFILE_PLAN_PICTURE_H_
#define SERVER_COORDINATOR_PROFILE_PLAN_PICTURE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "server/coordinator/planner.h"

namespace insitu {

// How a node ran, at all places together.
struct NodeRun {
  std::optional<int64_t> time_ns;
  bool is_coarse = false;
  Strings gpu_places;
};
// By the stage or pass, which is null for the coordinator's own nodes.
using NodeRuns = std::map<std::pair<const PlannedStage*, NodeId>, NodeRun>;

// A box for each instruction, coloured by its type, and a frame for each stage.
// Of a large plan it has the start, and says so.
std::string PlanPicture(const Plan& plan, const v1::Program& program,
                        const NodeRuns& runs = {});

}  // namespace insitu

#endif  // SERVER_COORDINATOR_PROFILE_PLAN_PICTURE_H_
