// What a site is sent for a stage.
#ifndef SERVER_COORDINATOR_STAGE_REQUEST_H_
#define SERVER_COORDINATOR_STAGE_REQUEST_H_

#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/net/link.h"
#include "server/coordinator/job_context.h"
#include "server/coordinator/planner.h"

namespace insitu {

struct PlannedJob {
  const JobContext& context;
  const Plan& plan;
  const v1::Program& program;
  const Constants& constants;
};

// A round to run, or only to propose to the sites that approve stages.
struct RoundToSend {
  int number = 0;
  // One for each of the graph's values. A proposal needs only the literals.
  absl::Span<const Tensor> values;
  bool is_proposal = false;
};

// A RunStage, less what changes with each try: the epoch, models and masks.
// Brings `kept`, the inputs that the site holds, up to date with it.
absl::StatusOr<Envelope> StageRequest(const PlannedJob& job,
                                      const RoundToSend& round,
                                      const PlannedStage& stage,
                                      const std::string& site,
                                      std::set<ValueId>& kept);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_STAGE_REQUEST_H_
