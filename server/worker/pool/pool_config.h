#ifndef SERVER_WORKER_POOL_POOL_CONFIG_H_
#define SERVER_WORKER_POOL_POOL_CONFIG_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/config_file.h"
#include "server/data/pool/pool_files.h"

namespace insitu {

// A worker's `pool` block. docs/configuration.md describes it.
struct PoolConfig {
  static absl::StatusOr<PoolConfig> Read(const ConfigNode& block);

  int64_t memory_bytes = 0;
  std::filesystem::path spill;
  int64_t spill_bytes = 0;
  std::vector<PoolRoot> roots;
  std::optional<std::string> only_for;
};

}  // namespace insitu

#endif  // SERVER_WORKER_POOL_POOL_CONFIG_H_
