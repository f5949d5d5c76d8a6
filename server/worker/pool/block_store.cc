#include "server/worker/pool/block_store.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/log/log.h"
#include "common/base/errors.h"

namespace insitu {

BlockRef BlockStore::Charged(std::vector<Tensor> tensors) {
  MemoryBudget::Charge charge(budget_);
  charge.Set(BudgetBytes(tensors));
  return std::make_shared<const Block>(std::move(tensors), std::move(charge));
}

BlockRef BlockStore::Attach(const std::string& key, Tensor tensor) {
  BlockRef block = Charged({std::move(tensor)});
  absl::MutexLock lock(mutex_);
  return Use(*Put(key, std::move(block)));
}

absl::Status BlockStore::Keep(const std::string& key,
                              std::vector<Tensor> tensors,
                              const StopToken& stop) {
  BlockRef block = Charged(std::move(tensors));
  EntryRef entry;
  {
    absl::MutexLock lock(mutex_);
    RETURN_IF_ERROR(stop.Check());
    entry = Put(key, std::move(block));
    if (std::exchange(entry->is_kept, true)) return absl::OkStatus();
  }
  absl::Status spilled = MakeRoom();
  if (spilled.ok()) return spilled;
  absl::MutexLock lock(mutex_);
  // What else exceeds the budget leaves once its tasks have ended.
  if (entry->record != nullptr || UnspilledKeptBytes() <= budget_.limit()) {
    return absl::OkStatus();
  }
  Erase(entry);
  return WithPrefix(spilled,
                    absl::StrCat("the result does not fit in `memory_mb` (",
                                 budget_.limit() >> 20, ")"));
}

BlockRef BlockStore::Pin(const std::string& key) {
  absl::MutexLock lock(mutex_);
  const auto found = entries_.find(key);
  return found == entries_.end() ? nullptr : Use(*found->second);
}

absl::StatusOr<BlockRef> BlockStore::Get(const std::string& key) {
  EntryRef entry;
  SpillFile::RecordRef record;
  MemoryBudget::Charge charge(budget_);
  {
    absl::MutexLock lock(mutex_);
    const auto found = entries_.find(key);
    if (found == entries_.end()) return nullptr;
    if (BlockRef block = Use(*found->second)) return block;
    entry = found->second;
    record = entry->record;
    charge.Set(entry->bytes);
  }
  Trim();
  absl::StatusOr<std::vector<Tensor>> tensors = spill_.Read(*record);
  if (absl::IsResourceExhausted(tensors.status())) return tensors.status();
  absl::MutexLock lock(mutex_);
  if (!tensors.ok()) {
    // The coordinator can make it again.
    LOG_EVERY_N_SEC(WARNING, 60) << tensors.status().message();
    Erase(entry);
    return nullptr;
  }
  auto block =
      std::make_shared<const Block>(*std::move(tensors), std::move(charge));
  return IsStored(entry) ? Use(*Put(key, std::move(block))) : block;
}

void BlockStore::Free(std::string_view prefix) {
  reads_.Free(prefix);
  std::vector<EntryRef> freed;  // Their disk space goes outside the lock.
  absl::MutexLock lock(mutex_);
  for (auto next = entries_.lower_bound(prefix);
       next != entries_.end() && next->first.starts_with(prefix);) {
    Erase(freed.emplace_back((next++)->second));
  }
}

absl::Status BlockStore::MakeRoom() {
  absl::Status failure;
  int64_t too_large = std::numeric_limits<int64_t>::max();
  if (budget_.spare() < 0) reads_.Trim();
  while (budget_.spare() < 0) {
    EntryRef entry;
    BlockRef block;  // Holding it keeps other threads from spilling it too.
    {
      absl::MutexLock lock(mutex_);
      entry = NextToLeave(too_large);
      if (entry == nullptr) break;
      if (entry->record != nullptr) {
        Unload(*entry);
        continue;
      }
      if (entry->bytes >= too_large) {
        Erase(entry);
        continue;
      }
      block = entry->memory;
    }
    absl::StatusOr<SpillFile::RecordRef> record = spill_.Write(block->tensors);
    if (!record.ok()) {
      failure = record.status();
      too_large = block->charge.bytes();
      continue;
    }
    absl::MutexLock lock(mutex_);
    entry->record = *std::move(record);
  }
  return failure;
}

BlockStore::EntryRef BlockStore::NextToLeave(int64_t too_large) {
  for (const EntryRef& entry : oldest_first_) {
    if (entry->memory.use_count() > 1) continue;
    if (entry->record || !entry->is_kept || entry->bytes < too_large) {
      return entry;
    }
  }
  return nullptr;
}

int64_t BlockStore::UnspilledKeptBytes() const {
  int64_t bytes = 0;
  for (const EntryRef& entry : oldest_first_) {
    if (entry->is_kept && entry->record == nullptr) bytes += entry->bytes;
  }
  return bytes;
}

bool BlockStore::IsStored(const EntryRef& entry) const {
  const auto found = entries_.find(entry->key);
  return found != entries_.end() && found->second == entry;
}

BlockStore::EntryRef BlockStore::Put(const std::string& key, BlockRef block) {
  EntryRef& entry = entries_[key];
  if (entry == nullptr) entry = std::make_shared<Entry>(Entry{.key = key});
  if (entry->memory == nullptr) {
    entry->bytes = block->charge.bytes();
    entry->memory = std::move(block);
    entry->place = oldest_first_.insert(oldest_first_.end(), entry);
  }
  return entry;
}

BlockRef BlockStore::Use(Entry& entry) {
  if (entry.memory != nullptr) {
    oldest_first_.splice(oldest_first_.end(), oldest_first_, entry.place);
  }
  return entry.memory;
}

void BlockStore::Unload(Entry& entry) {
  if (std::exchange(entry.memory, nullptr)) oldest_first_.erase(entry.place);
}

void BlockStore::Erase(const EntryRef& entry) {
  if (!IsStored(entry)) return;
  Unload(*entry);
  entries_.erase(entry->key);
}

absl::StatusOr<const std::vector<Tensor>*> TaskBlocks::Get(
    const std::string& key) {
  ASSIGN_OR_RETURN(BlockRef block, store_.Get(key));
  if (block != nullptr) return &held_.emplace_back(std::move(block))->tensors;
  if (std::ranges::count(missing_, key) == 0) missing_.push_back(key);
  return nullptr;
}

absl::StatusOr<const Tensor*> TaskBlocks::GetTensor(const std::string& key) {
  ASSIGN_OR_RETURN(const std::vector<Tensor>* tensors, Get(key));
  if (tensors == nullptr) return nullptr;
  if (tensors->size() == 1) return tensors->data();
  return PlanError("block `", key, "` has ", tensors->size(),
                   " tensors, not one");
}

}  // namespace insitu
