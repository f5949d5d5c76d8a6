#ifndef SERVER_WORKER_POOL_ROW_SINKS_H_
#define SERVER_WORKER_POOL_ROW_SINKS_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "server/data/pool/pool_files.h"
#include "server/worker/pool/block_store.h"
#include "server/worker/pool/pool_stage.h"

namespace insitu {

// The most rows that a pass with a sink takes at once. It is a multiple of
// every length that RowPass gives its blocks, so it moves no block's bounds.
inline constexpr int64_t kSinkChunkRows = 32768;

// A pass whose outputs must be sharded on one row set, with the rows in front.
struct SinkPass {
  const PoolStage& stage;
  absl::Span<const Tensor> locals;
  PartitionSource& source;
  int64_t source_rows = 0;
  const StopToken& stop;
  PassCosts* costs = nullptr;
};

// One contiguous tensor for each of the stage's outputs, in memory of its own.
// The store makes room while they grow.
absl::StatusOr<std::vector<Tensor>> CollectRows(const SinkPass& pass,
                                                BlockStore& store);

// Appends the outputs chunk by chunk, and returns the number of their rows.
absl::StatusOr<int64_t> WriteRows(const SinkPass& pass,
                                  absl::Span<const ColumnSchema> columns,
                                  TableWriter& writer);

}  // namespace insitu

#endif  // SERVER_WORKER_POOL_ROW_SINKS_H_
