#ifndef SERVER_COORDINATOR_POOL_WORKER_POOL_H_
#define SERVER_COORDINATOR_POOL_WORKER_POOL_H_

#include <cstdint>
#include <memory>

#include "common/base/resources.h"
#include "server/coordinator/pool/members.h"
#include "server/coordinator/pool/pool.h"

namespace insitu {

// `members` must outlive it.
std::unique_ptr<Pool> NewWorkerPool(
    PoolMembers& members,
    int64_t max_lineage_bytes = AvailableMemoryBytes() / 4);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_POOL_WORKER_POOL_H_
