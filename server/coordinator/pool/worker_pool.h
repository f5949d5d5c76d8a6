#ifndef SERVER_COORDINATOR_POOL_WORKER_POOL_H_
#define SERVER_COORDINATOR_POOL_WORKER_POOL_H_

#include <memory>

#include "server/coordinator/pool/members.h"
#include "server/coordinator/pool/pool.h"

namespace insitu {

// `members` must outlive it.
std::unique_ptr<Pool> NewWorkerPool(PoolMembers& members);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_POOL_WORKER_POOL_H_
