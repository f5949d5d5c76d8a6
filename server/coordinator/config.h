#ifndef SERVER_COORDINATOR_CONFIG_H_
#define SERVER_COORDINATOR_CONFIG_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/config/network_config.h"
#include "server/coordinator/pass_planner.h"
#include "server/engine/gpu/gpu_config.h"
#include "server/runtime/runtime_limits.h"

namespace insitu {

// docs/configuration.md describes the file.
struct CoordinatorConfig {
  static absl::StatusOr<CoordinatorConfig> Read(const ConfigNode& root);

  NetworkConfig network;
  std::map<std::string, Address> dialled_sites;
  std::vector<std::string> sites_dialling_in;
  // For jobs without a timeout of their own.
  absl::Duration site_wait;
  // How long a job may stay at a breakpoint without a command.
  absl::Duration pause_limit = absl::Minutes(10);
  RuntimeLimits runtime;
  GpuConfig gpu;
  PoolLimits pool_limits;
  // For large scattered arrays.
  std::filesystem::path spill;
  int64_t spill_bytes = 0;
  // How long an idle session lasts.
  absl::Duration session_lease = absl::Hours(1);
  absl::Duration drain_limit;
  // Holds the database. One that the file names must be usable.
  std::filesystem::path state;
  bool names_state = false;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_CONFIG_H_
