// Tells the analyst what ran on GPUs, and what was meant to and did not.
#ifndef SERVER_COORDINATOR_GPU_REPORT_H_
#define SERVER_COORDINATOR_GPU_REPORT_H_

#include <string>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "server/coordinator/dispatcher.h"
#include "server/engine/gpu/gpu.h"

namespace insitu {

// What a worker says of the stage with these nodes; null if it says nothing.
// That is an error if the job insists on a GPU.
absl::Status ReportGpuOfWorker(const PlannedJob& job,
                               absl::Span<const NodeId> nodes,
                               const std::string& worker, const v1::GpuUse* use,
                               v1::RunReport& report);

// Likewise for nodes that the coordinator ran itself.
void ReportGpuHere(const PlannedJob& job, absl::Span<const NodeId> nodes,
                   const GpuRequest& request, v1::RunReport& report);

// Before a job runs: fails if it insists on a GPU that it cannot have.
absl::Status CheckDeviceOfJob(const PlannedJob& job);

// After it has: warns if it insisted, and nothing else says why it got none.
void WarnIfGpuWasIdle(const JobContext& context, v1::RunReport& report);

// The coordinator's own; one without a device if the context has none.
Gpu& GpuOf(const JobContext& context);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_GPU_REPORT_H_
