#include "client/cpp/rpc/holdings.h"

#include <algorithm>

namespace insitu::sdk::internal {

std::optional<uint64_t> Holdings::FindId(const Held& held) {
  absl::MutexLock lock(mutex_);
  const auto found = uploads_.find(held);
  if (found == uploads_.end()) return std::nullopt;
  return found->second.number;
}

void Holdings::AddId(const Held& held, uint64_t id, bool can_be_sent_again) {
  absl::MutexLock lock(mutex_);
  // Two threads may have sent the same constant.
  if (!uploads_.try_emplace(held, id, can_be_sent_again).second) {
    spare_uploads_.push_back(id);
  }
}

bool Holdings::HasModel(const Model& model) {
  absl::MutexLock lock(mutex_);
  const auto found = models_.find(model->metadata.sha256());
  return found != models_.end() && found->second.is_loaded;
}

void Holdings::AddModel(const Model& model) {
  absl::MutexLock lock(mutex_);
  HeldModel& held = models_[model->metadata.sha256()];
  held.is_loaded = true;
  if (std::ranges::count(held.users, model, &Model::weak_type::lock) == 0) {
    held.users.push_back(model);
  }
}

uint64_t Holdings::epoch() {
  absl::MutexLock lock(mutex_);
  return epoch_;
}

void Holdings::Doubt(uint64_t epoch) {
  absl::MutexLock lock(mutex_);
  if (epoch != epoch_) return;
  ++epoch_;
  for (auto entry = uploads_.begin(); entry != uploads_.end();) {
    const Id id = entry->second;
    if (id.can_be_sent_again) spare_uploads_.push_back(id.number);
    entry = id.can_be_sent_again ? uploads_.erase(entry) : std::next(entry);
  }
  for (auto& entry : models_) entry.second.is_loaded = false;
}

void Holdings::TakeFrees(v1::SubmitRequest& request) {
  absl::MutexLock lock(mutex_);
  request.mutable_frees()->Assign(spare_uploads_.begin(), spare_uploads_.end());
  spare_uploads_.clear();
  std::erase_if(uploads_, [&](const auto& entry) {
    if (!entry.first.expired()) return false;
    request.add_frees(entry.second.number);
    return true;
  });
  for (auto& [sha256, held] : models_) {
    std::erase_if(held.users, [](const auto& user) { return user.expired(); });
    if (held.users.empty()) request.add_model_frees(sha256);
  }
  for (const std::string& sha256 : request.model_frees()) models_.erase(sha256);
}

}  // namespace insitu::sdk::internal
