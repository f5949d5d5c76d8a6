#ifndef SERVER_WORKER_CONFIG_H_
#define SERVER_WORKER_CONFIG_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/config/network_config.h"
#include "server/data/dataset.h"
#include "server/engine/gpu/gpu_config.h"
#include "server/runtime/runtime_limits.h"
#include "server/worker/policy.h"

namespace insitu {

struct DatasetConfig {
  DatasetOptions options;
  Policy policy;  // The site's, overridden by the dataset's own.
};

// docs/configuration.md describes the file.
struct WorkerConfig {
  static absl::StatusOr<WorkerConfig> Read(const ConfigNode& root);

  std::string name;
  NetworkConfig network;
  int threads = 1;
  int64_t cache_bytes = 0;
  std::filesystem::path state;
  bool audit = true;
  int64_t model_store_bytes = 0;
  RuntimeLimits runtime;
  absl::Duration drain_limit;
  Policy policy;  // The site's own block.
  std::map<std::string, DatasetConfig> datasets;
  // For a pool worker, the block that PoolConfig reads.
  std::optional<ConfigNode> pool;
  GpuConfig gpu;
};

}  // namespace insitu

#endif  // SERVER_WORKER_CONFIG_H_
