// The names under which pool workers hold data.
#ifndef SERVER_COORDINATOR_POOL_BLOCK_KEYS_H_
#define SERVER_COORDINATOR_POOL_BLOCK_KEYS_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "common/ops/model.h"
#include "common/types/tensor.h"

namespace insitu {

struct BlockKey {
  // Up to its first slash, it names a family of blocks with one owner.
  std::string text;
  // Workers free the family once this has gone.
  std::shared_ptr<const void> owner;
};

// With the slash, so that no family's name starts with another's.
std::string_view FamilyOf(std::string_view key);

BlockKey KeyOfModel(const ModelRef& model);
BlockKey KeyOfRows(const BlockKey& whole, int64_t first_row, int64_t rows);

// Thread-safe. It keeps no tensor alive.
class BlockKeys {
 public:
  // The same for equal views of one storage, and never for another storage,
  // even one at the same address.
  BlockKey Of(const Tensor& tensor);
  std::string NewFamily();

 private:
  struct Storage {
    std::string family;
    // Keys hold offsets from it, so that they give away no address.
    const std::byte* first_seen = nullptr;
  };

  absl::Mutex mutex_;
  uint64_t last_family_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<std::weak_ptr<void>, Storage, std::owner_less<>> storages_
      ABSL_GUARDED_BY(mutex_);
  size_t prune_at_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_POOL_BLOCK_KEYS_H_
