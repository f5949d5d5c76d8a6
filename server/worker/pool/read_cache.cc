#include "server/worker/pool/read_cache.h"

#include <utility>

#include "absl/hash/hash.h"

namespace insitu {
namespace {

constexpr size_t kMaxMissesRemembered = 100'000;

}  // namespace

BlockRef ReadCache::Find(const std::string& key) {
  absl::MutexLock lock(mutex_);
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  oldest_first_.splice(oldest_first_.end(), oldest_first_, found->second);
  found->second->last_used = ++clock_;
  return found->second->chunks;
}

ReadCache::Draft ReadCache::Begin(std::string key) {
  absl::MutexLock lock(mutex_);
  if (misses_.size() == kMaxMissesRemembered) misses_.clear();
  const uint64_t last = std::exchange(misses_[absl::HashOf(key)], ++clock_);
  return {std::move(key), last, {{}, MemoryBudget::Charge(budget_)}};
}

bool ReadCache::Reserve(Draft& draft, int64_t bytes) {
  MemoryBudget::Charge& charge = draft.chunks.charge;
  if (bytes <= charge.bytes()) return true;
  absl::MutexLock lock(mutex_);
  int64_t lacking = bytes - charge.bytes() - budget_.spare();
  std::vector<Entries::iterator> stale;
  for (auto entry = oldest_first_.begin(); lacking > 0; ++entry) {
    if (entry == oldest_first_.end() || entry->last_used > draft.last_wanted) {
      return false;
    }
    if (entry->chunks.use_count() > 1) continue;
    lacking -= entry->chunks->charge.bytes();
    stale.push_back(entry);
  }
  for (const auto entry : stale) Erase(entry);
  charge.Set(bytes);
  return true;
}

void ReadCache::Insert(Draft draft) {
  draft.chunks.charge.Set(BudgetBytes(draft.chunks.tensors) +
                          std::ssize(draft.key));
  absl::MutexLock lock(mutex_);
  if (index_.contains(draft.key)) return;
  const auto entry = oldest_first_.insert(
      oldest_first_.end(),
      {std::move(draft.key),
       std::make_shared<const Block>(std::move(draft.chunks)), ++clock_});
  index_[entry->key] = entry;
}

void ReadCache::Trim() {
  absl::MutexLock lock(mutex_);
  for (auto next = oldest_first_.begin();
       next != oldest_first_.end() && budget_.spare() < 0;) {
    const auto entry = next++;
    if (entry->chunks.use_count() == 1) Erase(entry);
  }
}

void ReadCache::Free(std::string_view prefix) {
  absl::MutexLock lock(mutex_);
  for (auto next = index_.lower_bound(prefix);
       next != index_.end() && next->first.starts_with(prefix);) {
    Erase((next++)->second);
  }
}

void ReadCache::Erase(Entries::iterator entry) {
  index_.erase(entry->key);
  oldest_first_.erase(entry);
}

}  // namespace insitu
