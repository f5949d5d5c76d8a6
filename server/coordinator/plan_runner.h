#ifndef SERVER_COORDINATOR_PLAN_RUNNER_H_
#define SERVER_COORDINATOR_PLAN_RUNNER_H_

#include <vector>

#include "absl/status/statusor.h"
#include "common/program/lowered_program.h"
#include "insitu/v1/coordinator.pb.h"
#include "server/coordinator/dispatcher.h"
#include "server/coordinator/planner.h"

namespace insitu {

// Runs the plan round by round, and blocks until it has the program's results.
// Every site contributes exactly once, or the job fails. The sites' parts merge
// in order of name, whatever the order in which they arrive.
//
// Errors name the sites and the user's line. `report` grows as rounds end, so
// it also tells what had left the sites before a failure.
absl::StatusOr<std::vector<Value>> RunPlan(const Plan& plan,
                                           const v1::Program& program,
                                           const Constants& constants,
                                           const JobContext& context,
                                           v1::RunReport& report);

// Lists the plan's stages at the sites that approve stages, and runs none.
// Returns `refusal` with what those sites say of them.
absl::Status ProposePlan(const Plan& plan, const v1::Program& program,
                         const Constants& constants, const JobContext& context,
                         const absl::Status& refusal);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_PLAN_RUNNER_H_
