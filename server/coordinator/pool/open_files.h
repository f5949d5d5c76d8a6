#ifndef SERVER_COORDINATOR_POOL_OPEN_FILES_H_
#define SERVER_COORDINATOR_POOL_OPEN_FILES_H_

#include "absl/status/statusor.h"
#include "insitu/v1/coordinator.pb.h"
#include "server/coordinator/job_context.h"
#include "server/coordinator/pool/block_keys.h"
#include "server/coordinator/pool/members.h"
#include "server/coordinator/pool/pool.h"

namespace insitu {

// Pool::OpenFiles.
absl::StatusOr<PoolDataRef> OpenPoolFiles(PoolMembers& members, BlockKeys& keys,
                                          const v1::OpenFilesRequest& request,
                                          const JobContext& context);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_POOL_OPEN_FILES_H_
