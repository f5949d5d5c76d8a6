#include "server/daemon/fair_pool.h"

#include <utility>

namespace insitu {

FairPool::FairPool(const Limits& limits)
    : limits_(limits),
      threads_(limits.threads + limits.spare_threads,
               limits.threads + limits.spare_threads) {}

bool FairPool::HasThreadFor(const Share& share) const {
  return running_ <
         limits_.threads + (share.running == 0 ? limits_.spare_threads : 0);
}

bool FairPool::TrySchedule(const std::string& owner, Task task,
                           Withdraw withdraw) {
  absl::MutexLock lock(mutex_);
  const auto entry = owners_.try_emplace(owner).first;
  Share& share = entry->second;
  if (HasThreadFor(share)) {
    Start(entry, std::move(task));
    return true;
  }
  if (share.waiting.size() >= limits_.waiting_per_owner ||
      waiting_ >= limits_.waiting) {
    if (share.empty()) owners_.erase(entry);
    return false;
  }
  share.waiting.push_back({++arrivals_, std::move(task), std::move(withdraw)});
  ++waiting_;
  return true;
}

void FairPool::Start(Owner owner, Task task) {
  ++owner->second.running;
  ++running_;
  // Never blocks: its queue has room for all that may run.
  threads_.Schedule([this, owner, task = std::move(task)]() mutable {
    std::exchange(task, nullptr)();
    Finish(owner);
  });
}

bool FairPool::StartNext() {
  auto turn = [](const Share& share) {
    return std::pair(share.running, share.waiting.front().arrival);
  };
  auto next = owners_.end();
  for (auto each = owners_.begin(); each != owners_.end(); ++each) {
    if (!each->second.waiting.empty() &&
        (next == owners_.end() || turn(each->second) < turn(next->second))) {
      next = each;
    }
  }
  if (next == owners_.end() || !HasThreadFor(next->second)) return false;
  Start(next, std::move(next->second.waiting.front().task));
  next->second.waiting.pop_front();
  --waiting_;
  return true;
}

void FairPool::Finish(Owner owner) {
  absl::MutexLock lock(mutex_);
  --running_;
  --owner->second.running;
  if (owner->second.empty()) owners_.erase(owner);
  while (StartNext()) {
  }
}

void FairPool::DropWithdrawn() {
  std::list<Waiting> dropped;  // What they hold is freed outside the lock.
  absl::MutexLock lock(mutex_);
  for (auto& [owner, share] : owners_) {
    for (auto next = share.waiting.begin(); next != share.waiting.end();) {
      const auto each = next++;
      if (each->withdraw != nullptr && each->withdraw()) {
        dropped.splice(dropped.end(), share.waiting, each);
      }
    }
  }
  waiting_ -= dropped.size();
  std::erase_if(owners_, [](const auto& each) { return each.second.empty(); });
}

}  // namespace insitu
