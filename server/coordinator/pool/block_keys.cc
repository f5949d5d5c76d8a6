#include "server/coordinator/pool/block_keys.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace insitu {

std::string_view FamilyOf(std::string_view key) {
  return key.substr(0, key.find('/') + 1);
}

BlockKey KeyOfModel(const ModelRef& model) {
  return {absl::StrCat("model-", model->id(), "/"), model};
}

BlockKey KeyOfRows(const BlockKey& whole, int64_t first_row, int64_t rows) {
  return {absl::StrCat(whole.text, "/", first_row, "+", rows), whole.owner};
}

std::string BlockKeys::NewFamily() {
  absl::MutexLock lock(mutex_);
  return absl::StrCat(++last_family_, "/");
}

BlockKey BlockKeys::Of(const Tensor& tensor) {
  // Borrowed elements may differ the next time.
  if (tensor.storage() == nullptr) {
    return {NewFamily(), std::make_shared<char>()};
  }
  absl::MutexLock lock(mutex_);
  if (storages_.size() >= prune_at_) {
    std::erase_if(storages_,
                  [](const auto& entry) { return entry.first.expired(); });
    prune_at_ = 2 * storages_.size() + 1;
  }
  const auto [entry, is_new] = storages_.try_emplace(tensor.storage());
  Storage& storage = entry->second;
  if (is_new) {
    storage = {absl::StrCat(++last_family_, "/"), tensor.data<std::byte>()};
  }
  return {absl::StrCat(storage.family,
                       tensor.data<std::byte>() - storage.first_seen, ":",
                       tensor.dtype(), ":", absl::StrJoin(tensor.shape(), ","),
                       ":", absl::StrJoin(tensor.strides(), ",")),
          tensor.storage()};
}

}  // namespace insitu
