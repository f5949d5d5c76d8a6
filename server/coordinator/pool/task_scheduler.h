#ifndef SERVER_COORDINATOR_POOL_TASK_SCHEDULER_H_
#define SERVER_COORDINATOR_POOL_TASK_SCHEDULER_H_

#include "absl/status/status.h"
#include "insitu/v1/coordinator.pb.h"
#include "server/coordinator/job_context.h"
#include "server/coordinator/pool/members.h"
#include "server/coordinator/pool/ordered_replies.h"
#include "server/coordinator/pool/work.h"

namespace insitu {

// Runs the tasks on whichever workers are online meanwhile, and calls `consume`
// on this thread with one reply for each, in order.
absl::Status RunOnPool(PoolMembers& members, PoolWork& work,
                       const JobContext& context, v1::RunReport& report,
                       ConsumeReply consume);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_POOL_TASK_SCHEDULER_H_
