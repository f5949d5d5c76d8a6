#ifndef SERVER_ENGINE_GPU_GPU_CONFIG_H_
#define SERVER_ENGINE_GPU_GPU_CONFIG_H_

#include <cstdint>
#include <filesystem>

namespace insitu {

// A daemon's `gpu` block. docs/gpu.md describes the keys.
struct GpuConfig {
  bool enabled = false;
  int64_t device = 0;
  int64_t memory_bytes = 0;  // 0 for half of the device's.
  int64_t min_elements = 2'000'000;
  bool models = true;
  std::filesystem::path library;  // Empty for the one that came with the build.
};

}  // namespace insitu

#endif  // SERVER_ENGINE_GPU_GPU_CONFIG_H_
