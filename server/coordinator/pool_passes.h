// Hands a plan's pass to the pool.
#ifndef SERVER_COORDINATOR_POOL_PASSES_H_
#define SERVER_COORDINATOR_POOL_PASSES_H_

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "server/coordinator/pool/pool.h"
#include "server/coordinator/stage_request.h"

namespace insitu {

absl::StatusOr<Pool*> PoolOf(const JobContext& context);

// `values` has an entry for each of the graph's.
PoolPass BindPass(const PlannedJob& job, const PlannedPass& pass,
                  absl::Span<const Tensor> values);

// The pool's errors have a line, and may have a position in the stage.
absl::Status WithStackOfPass(const absl::Status& status, const PlannedJob& job,
                             const PlannedPass& pass);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_POOL_PASSES_H_
