#ifndef COMMON_BASE_LRU_CACHE_H_
#define COMMON_BASE_LRU_CACHE_H_

#include <cstddef>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"

namespace insitu {

// Keeps compiled forms by their source text, dropping the least recently used
// once they exceed a size. Whole keys are compared, so two sources never
// share an entry. Thread-safe.
template <typename T>
class LruCache {
 public:
  explicit LruCache(size_t max_bytes) : max_bytes_(max_bytes) {}

  // Null if absent.
  std::shared_ptr<const T> Find(std::string_view key) {
    absl::MutexLock lock(mutex_);
    auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  // `value_bytes` is about what the value takes; the key counts on top.
  void Insert(std::string key, std::shared_ptr<const T> value,
              size_t value_bytes) {
    const size_t bytes = key.size() + value_bytes;
    absl::MutexLock lock(mutex_);
    if (bytes > max_bytes_ || index_.contains(key)) return;
    bytes_ += bytes;
    entries_.push_front({std::move(key), std::move(value), bytes});
    index_[entries_.front().key] = entries_.begin();
    while (bytes_ > max_bytes_) {
      bytes_ -= entries_.back().bytes;
      index_.erase(entries_.back().key);
      entries_.pop_back();
    }
  }

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<const T> value;
    size_t bytes;
  };
  using Entries = std::list<Entry>;

  const size_t max_bytes_;
  absl::Mutex mutex_;
  Entries entries_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::string_view, typename Entries::iterator> index_
      ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace insitu

#endif  // COMMON_BASE_LRU_CACHE_H_
