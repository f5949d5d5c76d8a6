#ifndef SERVER_WORKER_CONFIG_H_
#define SERVER_WORKER_CONFIG_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "common/config/network_config.h"
#include "server/data/dataset.h"
#include "server/runtime/runtime_limits.h"
#include "server/worker/gpu_config.h"
#include "server/worker/policy.h"

namespace insitu {

class WorkerGpu;

struct DatasetConfig {
  DatasetOptions options;
  Policy policy;  // The site's, overridden by the dataset's own.
};

// docs/configuration.md describes the file.
struct WorkerConfig {
  static absl::StatusOr<WorkerConfig> Load(const std::filesystem::path& file);

  std::string name;
  NetworkConfig network;
  int threads = 1;
  int64_t cache_bytes = 0;
  std::filesystem::path state;
  bool audit = true;
  int64_t model_store_bytes = 0;
  RuntimeLimits runtime;
  Policy policy;  // The site's own block.
  std::map<std::string, DatasetConfig> datasets;
  // For a pool worker, the block that PoolConfig reads.
  std::optional<ConfigNode> pool;
  std::optional<GpuConfig> gpu_config;
  // Not from the file: OpenGpu sets it. Null if no device is enabled.
  std::shared_ptr<WorkerGpu> gpu;
};

}  // namespace insitu

#endif  // SERVER_WORKER_CONFIG_H_
