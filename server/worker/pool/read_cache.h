#ifndef SERVER_WORKER_POOL_READ_CACHE_H_
#define SERVER_WORKER_POOL_READ_CACHE_H_

#include <cstdint>
#include <list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "server/worker/pool/memory_budget.h"

namespace insitu {

// Columns that tasks have read, each as the chunks in which it came.
//
// A read takes only spare memory, or that of reads which nobody has used since
// it was last wanted. So a repeated scan that does not fit keeps its first part
// and streams the rest, where dropping the oldest would cache all of it in turn
// and never hit. Thread-safe.
class ReadCache {
 public:
  // A read that is being collected. For one thread.
  struct Draft {
    std::string key;
    uint64_t last_wanted = 0;
    Block chunks;
  };

  explicit ReadCache(MemoryBudget& budget) : budget_(budget) {}

  // Null if absent.
  BlockRef Find(const std::string& key);

  Draft Begin(std::string key);
  // Raises the draft's charge to `bytes`, or returns false.
  bool Reserve(Draft& draft, int64_t bytes);
  void Insert(Draft draft);

  // Drops reads that are not in use until the budget is met.
  void Trim();
  void Free(std::string_view prefix);

 private:
  struct Entry {
    std::string key;
    BlockRef chunks;
    uint64_t last_used = 0;
  };
  using Entries = std::list<Entry>;

  void Erase(Entries::iterator entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  MemoryBudget& budget_;
  absl::Mutex mutex_;
  uint64_t clock_ ABSL_GUARDED_BY(mutex_) = 0;
  Entries oldest_first_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string_view, Entries::iterator> index_ ABSL_GUARDED_BY(mutex_);
  // When reads were last wanted in vain, by the hash of their key.
  absl::flat_hash_map<size_t, uint64_t> misses_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace insitu

#endif  // SERVER_WORKER_POOL_READ_CACHE_H_
