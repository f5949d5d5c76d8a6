#ifndef SERVER_WORKER_POOL_BLOCK_STORE_H_
#define SERVER_WORKER_POOL_BLOCK_STORE_H_

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "common/base/stop_token.h"
#include "server/worker/pool/memory_budget.h"
#include "server/worker/pool/read_cache.h"
#include "server/worker/pool/spill_file.h"

namespace insitu {

// The blocks of one link, in memory or on disk. One key always means the same
// bits. Blocks in use may exceed the budget. Thread-safe, and no call waits for
// another's disk writes or reads. It must outlive every BlockRef.
class BlockStore {
 public:
  BlockStore(int64_t memory_bytes, SpillFile& spill)
      : budget_(memory_bytes), reads_(budget_), spill_(spill) {}

  // Stores a tensor that the coordinator can send again, so it is dropped if
  // there is no room on disk. Call Trim() afterwards.
  BlockRef Attach(const std::string& key, Tensor tensor);
  // Stores a result for good, or fails. Once `stop` is cancelled it stores
  // nothing, so a Free() that follows the cancellation misses no block.
  absl::Status Keep(const std::string& key, std::vector<Tensor> tensors,
                    const StopToken& stop);

  // Reads it back if need be. Null if absent.
  absl::StatusOr<BlockRef> Get(const std::string& key);
  // Null unless it is in memory.
  BlockRef Pin(const std::string& key);

  // Drops the blocks and the cached reads whose keys start so.
  void Free(std::string_view prefix);

  // Meets the budget as far as it can: drops cached reads, and then spills the
  // blocks that were used least recently.
  void Trim() { MakeRoom().IgnoreError(); }

  MemoryBudget& budget() { return budget_; }
  ReadCache& reads() { return reads_; }
  int64_t spilled_bytes() const { return spill_.used_bytes(); }

 private:
  struct Entry;
  using EntryRef = std::shared_ptr<Entry>;
  struct Entry {
    std::string key;
    bool is_kept = false;
    int64_t bytes = 0;
    // At least one of these, until it is erased. A block that is read back
    // keeps its record, so it is written only once.
    BlockRef memory;
    SpillFile::RecordRef record;
    std::list<EntryRef>::iterator place;  // While it has `memory`.
  };

  BlockRef Charged(std::vector<Tensor> tensors);
  // Returns why a block could not be spilled, if one could not.
  absl::Status MakeRoom();
  // The next block to leave memory, of those that need no write of
  // `too_large` bytes or more. Null if there is none.
  EntryRef NextToLeave(int64_t too_large) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  int64_t UnspilledKeptBytes() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool IsStored(const EntryRef& entry) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  EntryRef Put(const std::string& key, BlockRef block)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  BlockRef Use(Entry& entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Unload(Entry& entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Erase(const EntryRef& entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  MemoryBudget budget_;
  ReadCache reads_;
  SpillFile& spill_;
  absl::Mutex mutex_;
  std::map<std::string, EntryRef, std::less<>> entries_ ABSL_GUARDED_BY(mutex_);
  // Those in memory.
  std::list<EntryRef> oldest_first_ ABSL_GUARDED_BY(mutex_);
};

// The blocks that one task uses. For one thread.
class TaskBlocks {
 public:
  explicit TaskBlocks(BlockStore& store) : store_(store) {}

  // Valid while this lives. Null for a block that is now among missing().
  absl::StatusOr<const std::vector<Tensor>*> Get(const std::string& key);
  // Likewise, for a block that must be of one tensor.
  absl::StatusOr<const Tensor*> GetTensor(const std::string& key);

  ReadCache& reads() { return store_.reads(); }
  const std::vector<std::string>& missing() const { return missing_; }

 private:
  BlockStore& store_;
  std::vector<BlockRef> held_;
  std::vector<std::string> missing_;
};

}  // namespace insitu

#endif  // SERVER_WORKER_POOL_BLOCK_STORE_H_
