#ifndef SERVER_COORDINATOR_DEBUG_WALK_H_
#define SERVER_COORDINATOR_DEBUG_WALK_H_

#include "absl/status/status.h"
#include "insitu/v1/program.pb.h"
#include "server/coordinator/debug/pause_desk.h"
#include "server/coordinator/debug/probe.h"

namespace insitu {

// Goes through the program's instructions in order, and pauses at breakpoints
// and steps. Values are a function of the program and the pinned data, and
// sites keep none, so passing an instruction computes nothing: a condition or
// an inspection computes what it needs. Blocks until the job may run.
//
// `program` is from WithLineBreakpoints, and `prober` has pinned it.
absl::Status WalkProgram(v1::Program program, bool pauses_at_start,
                         Prober& prober, const JobContext& context,
                         PauseDesk& desk);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_DEBUG_WALK_H_
