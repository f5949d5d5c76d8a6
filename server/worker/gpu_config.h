#ifndef SERVER_WORKER_GPU_CONFIG_H_
#define SERVER_WORKER_GPU_CONFIG_H_

#include <cstdint>
#include <filesystem>
#include <optional>

#include "absl/status/statusor.h"
#include "common/config/config_file.h"

namespace insitu {

// A worker's `gpu` block.
struct GpuConfig {
  // Nullopt unless the file enables a device.
  static absl::StatusOr<std::optional<GpuConfig>> Read(const ConfigNode& root);

  int64_t device = 0;
  int64_t memory_bytes = 0;  // 0 for half of the device's.
  // The least work for which a pass goes to the device unasked.
  int64_t min_elements = 10'000'000;
  bool models = true;
  std::filesystem::path library;  // Empty for the one that came with the build.
};

}  // namespace insitu

#endif  // SERVER_WORKER_GPU_CONFIG_H_
