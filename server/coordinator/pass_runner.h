// Runs a plan's passes over movable rows, on the pool or in this process.
#ifndef SERVER_COORDINATOR_PASS_RUNNER_H_
#define SERVER_COORDINATOR_PASS_RUNNER_H_

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "insitu/v1/coordinator.pb.h"
#include "server/coordinator/pooled_output.h"
#include "server/coordinator/stage_request.h"

namespace insitu {

// `values` has an entry for each of the graph's. It blocks, and its errors
// name the user's line.
//
// One total for each of the pass's outputs, with all partitions added in order.
absl::StatusOr<std::vector<PooledOutput>> RunPass(
    const PlannedJob& job, const PlannedPass& pass,
    absl::Span<const Tensor> values, v1::RunReport& report);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_PASS_RUNNER_H_
