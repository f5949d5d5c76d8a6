#ifndef SERVER_COORDINATOR_SINK_RUNNER_H_
#define SERVER_COORDINATOR_SINK_RUNNER_H_

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "insitu/v1/coordinator.pb.h"
#include "server/coordinator/stage_request.h"

namespace insitu {

// As RunPass, for Plan::sink. Returns the job's results.
absl::StatusOr<std::vector<Value>> RunSink(const PlannedJob& job,
                                           absl::Span<const Tensor> values,
                                           v1::RunReport& report);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_SINK_RUNNER_H_
