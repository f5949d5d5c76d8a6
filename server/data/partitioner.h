#ifndef SERVER_DATA_PARTITIONER_H_
#define SERVER_DATA_PARTITIONER_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "common/types/column.h"
#include "common/types/partition.h"
#include "server/data/table_file.h"

namespace insitu {

// Copies the file's batches into partitions. Their length is the power of two,
// from 256 to 65536, at which all columns as float64 take at most 16 MiB.
// `reads` have passed CheckRead, and `file` outlives the source.
absl::StatusOr<std::unique_ptr<PartitionSource>> ReadPartitions(
    const TableFile& file, std::vector<ColumnRead> reads);

}  // namespace insitu

#endif  // SERVER_DATA_PARTITIONER_H_
