// What a debugger asks about one value. Both calls block.
#ifndef SERVER_COORDINATOR_DEBUG_INSPECTION_H_
#define SERVER_COORDINATOR_DEBUG_INSPECTION_H_

#include <string>

#include "absl/status/statusor.h"
#include "insitu/v1/debugger.pb.h"
#include "server/coordinator/debug/probe.h"

namespace insitu {

// Whether a BREAKPOINT instruction's condition holds. It must have one.
absl::StatusOr<bool> ConditionHolds(Prober& prober,
                                    const v1::Instruction& breakpoint,
                                    const std::string& when);

// `location` is that of the value's instruction.
absl::StatusOr<v1::Inspection> InspectValue(
    Prober& prober, const v1::DebugRequest::Inspect& request,
    const std::string& location);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_DEBUG_INSPECTION_H_
