#ifndef SERVER_DATA_INPUT_CACHE_H_
#define SERVER_DATA_INPUT_CACHE_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "common/types/column.h"
#include "common/types/partition.h"
#include "server/data/dataset.h"

namespace insitu {

// Keeps the tensors that stages read, by dataset version and ColumnRead, within
// a memory budget. Thread-safe; it must outlive its sources.
class InputCache {
 public:
  static std::unique_ptr<InputCache> Create(int64_t budget_bytes);

  virtual ~InputCache() = default;

  // Gives the same partitions as dataset->Read(reads). What is not cached comes
  // from one pass over the file, and is kept if it fits and the pass ends.
  virtual absl::StatusOr<std::unique_ptr<PartitionSource>> Read(
      std::shared_ptr<const Dataset> dataset,
      std::vector<ColumnRead> reads) = 0;

  // Cached and reserved; never above the budget.
  virtual int64_t used_bytes() const = 0;
};

}  // namespace insitu

#endif  // SERVER_DATA_INPUT_CACHE_H_
