#ifndef SERVER_ENGINE_GPU_RESIDENT_INPUTS_H_
#define SERVER_ENGINE_GPU_RESIDENT_INPUTS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"
#include "server/engine/gpu/device_array.h"

namespace insitu {

// Keeps device copies of the host's tensors for as long as those live, and the
// device's budget has room. A shared tensor never changes, so its identity is
// key enough, and a dataset's new version cannot meet an old copy. It keeps no
// tensor alive. Thread-safe.
class ResidentInputs {
 public:
  explicit ResidentInputs(device::Device& device) : device_(device) {}

  // The parts, joined along their first axis.
  absl::StatusOr<DeviceArray> Get(absl::Span<const Tensor> parts);

  // Frees the copies of tensors that have gone.
  void Prune();

 private:
  struct Copy {
    std::string name;  // The device's key, which is never used again.
    std::vector<std::weak_ptr<void>> originals;

    bool IsStale() const;
  };

  // Empty if the parts cannot be kept.
  std::string NameOf(absl::Span<const Tensor> parts);

  device::Device& device_;
  absl::Mutex mutex_;
  // By the parts' addresses and layouts.
  absl::flat_hash_map<std::string, Copy> copies_ ABSL_GUARDED_BY(mutex_);
  uint64_t last_name_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace insitu

#endif  // SERVER_ENGINE_GPU_RESIDENT_INPUTS_H_
