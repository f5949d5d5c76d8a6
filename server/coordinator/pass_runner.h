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

// `values` has an entry for each of the graph's. Both block, and their errors
// name the user's line.

// One total for each of the pass's outputs, with all partitions added in order.
absl::StatusOr<std::vector<PooledOutput>> RunPass(
    const PlannedJob& job, const PlannedPass& pass,
    absl::Span<const Tensor> values, v1::RunReport& report);

// For Plan::sink. Returns the job's results.
absl::StatusOr<std::vector<Value>> RunSink(const PlannedJob& job,
                                           absl::Span<const Tensor> values,
                                           v1::RunReport& report);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_PASS_RUNNER_H_
