// Passes whose rows leave as files, or that leave as a task.
#ifndef SERVER_COORDINATOR_POOL_OUTPUT_H_
#define SERVER_COORDINATOR_POOL_OUTPUT_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "server/coordinator/job_context.h"
#include "server/coordinator/pool/lineage.h"
#include "server/coordinator/pool/members.h"
#include "server/coordinator/pool/pool.h"

namespace insitu {

// Pool::Write.
absl::StatusOr<int64_t> WritePass(PoolMembers& members, const PassRecipe& pass,
                                  const std::vector<ColumnSchema>& columns,
                                  const v1::Sink::WriteParquet& sink,
                                  const JobContext& context,
                                  v1::RunReport& report);

// Pool::Export.
absl::StatusOr<Tensor> ExportPass(const PoolPass& pass,
                                  const std::vector<ColumnSchema>& columns);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_POOL_OUTPUT_H_
