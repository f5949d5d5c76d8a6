#ifndef SERVER_COORDINATOR_DEBUG_STATISTICS_H_
#define SERVER_COORDINATOR_DEBUG_STATISTICS_H_

#include "absl/status/status.h"
#include "insitu/v1/debugger.pb.h"
#include "server/coordinator/debug/probe.h"

namespace insitu {

// Adds the value's statistics, in all and by site, and notes on those that are
// left out. One that a site refuses hides no other. Blocks.
//
// Counts of the kinds of element come with the count of all, so the gate is
// also shown what subtracting them would leave.
absl::Status AddStatistics(Prober& prober, StepRecording& recording,
                           const Prober::Described& value,
                           v1::Inspection& inspection);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_DEBUG_STATISTICS_H_
