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
// once the keys exceed a size. Whole keys are compared, so two sources never
// share an entry. Thread-safe.
template <typename T>
class LruCache {
 public:
  explicit LruCache(size_t max_key_bytes) : max_key_bytes_(max_key_bytes) {}

  // Null if absent.
  std::shared_ptr<const T> Find(std::string_view key) {
    absl::MutexLock lock(mutex_);
    auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->second;
  }

  void Insert(std::string key, std::shared_ptr<const T> value) {
    absl::MutexLock lock(mutex_);
    if (key.size() > max_key_bytes_ || index_.contains(key)) return;
    key_bytes_ += key.size();
    entries_.emplace_front(std::move(key), std::move(value));
    index_[entries_.front().first] = entries_.begin();
    while (key_bytes_ > max_key_bytes_) {
      key_bytes_ -= entries_.back().first.size();
      index_.erase(entries_.back().first);
      entries_.pop_back();
    }
  }

 private:
  using Entries = std::list<std::pair<std::string, std::shared_ptr<const T>>>;

  const size_t max_key_bytes_;
  absl::Mutex mutex_;
  Entries entries_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::string_view, typename Entries::iterator> index_
      ABSL_GUARDED_BY(mutex_);
  size_t key_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace insitu

#endif  // COMMON_BASE_LRU_CACHE_H_
