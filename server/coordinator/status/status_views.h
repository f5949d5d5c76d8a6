#ifndef SERVER_COORDINATOR_STATUS_STATUS_VIEWS_H_
#define SERVER_COORDINATOR_STATUS_STATUS_VIEWS_H_

#include "server/coordinator/cluster.h"
#include "server/coordinator/pool/members.h"
#include "server/coordinator/status/job_board.h"
#include "server/daemon/monitor.h"

namespace insitu {

// The coordinator's status page and gauges. They ask nothing of any site. The
// arguments must outlive them.
DaemonViews StatusViews(Cluster& cluster, PoolMembers& pool,
                        const JobBoard& board);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_STATUS_STATUS_VIEWS_H_
