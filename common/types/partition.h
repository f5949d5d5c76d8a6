// How rows get from a reader to the engine.
#ifndef COMMON_TYPES_PARTITION_H_
#define COMMON_TYPES_PARTITION_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "common/types/tensor.h"

namespace insitu {

// Consecutive rows of a dataset: the unit of parallel work and of merging.
struct Partition {
  int64_t rows = 0;
  // One contiguous tensor for each ColumnRead, with `rows` as first length.
  std::vector<Tensor> reads;
};

// One pass over a dataset, for one thread. Where partitions end depends on the
// dataset alone: not on what is read, on caching or on the file's own batches.
class PartitionSource {
 public:
  virtual ~PartitionSource() = default;

  // The next partition, which has at least one row, or nullopt at the end.
  // Blocks while it reads the file.
  virtual absl::StatusOr<std::optional<Partition>> Next() = 0;
};

}  // namespace insitu

#endif  // COMMON_TYPES_PARTITION_H_
