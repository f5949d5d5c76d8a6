#ifndef SERVER_DATA_POOL_MEMORY_TABLE_H_
#define SERVER_DATA_POOL_MEMORY_TABLE_H_

#include "absl/status/statusor.h"
#include "common/types/value.h"

namespace insitu {

// Checks a table that may come from a peer, makes its tensors contiguous, and
// returns its rows.
absl::StatusOr<int64_t> PrepareTable(Table& table);

// The length of the pool's partitions of a table with that many columns.
int64_t PoolPartitionRows(size_t columns);

}  // namespace insitu

#endif  // SERVER_DATA_POOL_MEMORY_TABLE_H_
