// Passes and pool data in the form that can be run, and run again.
#ifndef SERVER_COORDINATOR_POOL_LINEAGE_H_
#define SERVER_COORDINATOR_POOL_LINEAGE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "internal/pool.pb.h"
#include "server/coordinator/pool/block_keys.h"
#include "server/coordinator/pool/pool.h"
#include "server/coordinator/pool/work.h"

namespace insitu {

struct PassRecipe;

// Where the partitions of pool data come from: files, or a pass. It does not
// keep their blocks at the workers, so a value's lineage costs them nothing.
class DataOrigin {
 public:
  explicit DataOrigin(std::string family) : family_(std::move(family)) {}
  // However long the lineage is, it takes little of the stack.
  ~DataOrigin();

  DataOrigin(const DataOrigin&) = delete;
  DataOrigin& operator=(const DataOrigin&) = delete;

  // The blocks stay while any such key lives. For files there is no block, and
  // the key only tracks who has read the partition.
  BlockKey KeyOf(size_t partition) const;

  std::vector<int64_t> rows;  // By partition.
  int64_t row_bytes = 0;      // Roughly.
  std::vector<ColumnSchema> columns;
  std::vector<WorkerPin> pins;  // None, or one for each partition.
  // For files, one for each partition; but none if they have no rows.
  std::vector<internal::FilePart> parts;
  // For persisted data.
  std::unique_ptr<const PassRecipe> lineage;
  std::shared_ptr<void> room;  // What the lineage has reserved.

 private:
  const std::string family_;
  mutable absl::Mutex mutex_;
  mutable std::weak_ptr<const void> owner_ ABSL_GUARDED_BY(mutex_);
};

// What a PoolDataRef points to.
struct PoolData : PoolDataInfo {
  // `described` lacks its rows.
  PoolData(const PoolDataInfo& described,
           std::shared_ptr<const DataOrigin> from);

  std::shared_ptr<const DataOrigin> origin;
  BlockKey keeps_blocks;
};

// Null unless a Pool has made `data`.
std::shared_ptr<const DataOrigin> OriginOf(const PoolDataRef& data);

struct PassRecipe {
  struct Input {
    Tensor tensor;
    std::optional<BlockKey> key;  // Without one, it travels with each task.
  };
  struct Leaf {
    std::optional<Input> array;
    std::shared_ptr<const DataOrigin> data;
    std::optional<ColumnRead> read;
  };

  static absl::StatusOr<PassRecipe> Of(const PoolPass& pass, BlockKeys& keys);

  // The user's line for an instruction, or else for the pass.
  std::string LineOf(std::optional<size_t> instruction = std::nullopt) const;

  // Roughly, and without its tensors, which have a budget of their own.
  int64_t MemoryBytes() const;

  std::string stage;  // As MemberRequest::common.
  std::vector<Input> inputs;
  std::vector<ModelRef> models;
  std::vector<Leaf> leaves;
  // By partition.
  std::vector<int64_t> rows;
  std::vector<int64_t> first_rows;
  std::vector<WorkerPin> pins;
  // By output: the row axis of one that is sharded.
  std::vector<std::optional<int>> row_axes;
  bool filters_rows = false;
  // The longest chain of persisted data behind it.
  int64_t depth = 0;
  Strings lines;
};

// Sets the task's stage and its key.
void SetStage(const v1::Stage& stage, internal::PoolTask& task);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_POOL_LINEAGE_H_
