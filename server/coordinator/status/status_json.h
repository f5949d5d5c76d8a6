// What the status page's script reads. Only that script may count on its form.
#ifndef SERVER_COORDINATOR_STATUS_STATUS_JSON_H_
#define SERVER_COORDINATOR_STATUS_STATUS_JSON_H_

#include "server/coordinator/cluster.h"
#include "server/coordinator/pool/members.h"
#include "server/coordinator/status/job_board.h"
#include "server/daemon/json.h"

namespace insitu {

Json OverviewJson(Cluster& cluster, PoolMembers& pool, const JobBoard& board);
// With its plans and its timeline.
Json JobJson(const JobRecord& job);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_STATUS_STATUS_JSON_H_
