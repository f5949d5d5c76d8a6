#ifndef SERVER_DATA_PARTITIONER_H_
#define SERVER_DATA_PARTITIONER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "common/types/column.h"
#include "common/types/partition.h"
#include "server/data/table_file.h"

namespace insitu {

// The power of two, from 256 to 65536, at which that many columns of float64
// take at most `bytes`.
int64_t PartitionRows(size_t columns, size_t bytes);

struct Partitioning {
  ScanOptions scan;
  // In all. The file has that many from where the scan starts.
  int64_t rows = 0;
  int64_t partition_rows = 0;
};

// Copies the file's batches into partitions. `reads` have passed CheckRead, and
// `file` outlives the source.
absl::StatusOr<std::unique_ptr<PartitionSource>> ReadPartitions(
    const TableFile& file, std::vector<ColumnRead> reads,
    const Partitioning& partitioning);

}  // namespace insitu

#endif  // SERVER_DATA_PARTITIONER_H_
