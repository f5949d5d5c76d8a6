// A stage's inputs as approvals see them. One is a literal if it derives from
// literals alone. It is open if a declared parameter or a result enters it.
#ifndef SERVER_COORDINATOR_STAGE_INPUTS_H_
#define SERVER_COORDINATOR_STAGE_INPUTS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "common/base/stop_token.h"
#include "common/program/lowered_program.h"
#include "insitu/v1/link.pb.h"
#include "server/coordinator/planner.h"

namespace insitu {

using OpenInputs = google::protobuf::RepeatedPtrField<v1::OpenInput>;

// For RunStage.open_inputs. They depend on the values of this run's literals,
// and not on ids, sites, results or the values of declared parameters.
absl::StatusOr<OpenInputs> OpenInputsOf(const Plan& plan,
                                        const PlannedStage& stage,
                                        const Constants& constants);

// One entry for each of the graph's values, of which those that are literal
// inputs of any stage are set. It needs no round to have run. An error's detail
// has the instruction at fault. Blocks.
absl::StatusOr<std::vector<Tensor>> EvaluateLiteralInputs(
    const Plan& plan, const Constants& constants, const StopToken& stop);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_STAGE_INPUTS_H_
