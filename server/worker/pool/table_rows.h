#ifndef SERVER_WORKER_POOL_TABLE_ROWS_H_
#define SERVER_WORKER_POOL_TABLE_ROWS_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "server/data/pool/pool_files.h"
#include "server/worker/pool/block_store.h"
#include "server/worker/pool/leaf_rows.h"

namespace insitu {

struct LeafRead {
  int leaf = 0;  // Among the pass's.
  ColumnRead read;
};

// Gives `out` these reads of a table's partition: from the cache, or else from
// one scan that fills the cache where there is room. The chunks are the same
// either way. It adds too few if `blocks` lacks the table's block.
absl::Status AddTableRows(const internal::PoolTask::Table& table, int64_t rows,
                          std::vector<LeafRead> reads, PoolFiles& files,
                          TaskBlocks& blocks, const StopToken& stop,
                          LeafRows& out);

std::vector<ColumnSchema> SchemaFromProto(
    const google::protobuf::RepeatedPtrField<v1::ColumnSchema>& columns);

// `tensors` has each column's values and missing flags in turn.
absl::StatusOr<Table> TableOfTensors(absl::Span<const ColumnSchema> columns,
                                     absl::Span<const Tensor> tensors);

}  // namespace insitu

#endif  // SERVER_WORKER_POOL_TABLE_ROWS_H_
