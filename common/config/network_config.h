#ifndef COMMON_CONFIG_NETWORK_CONFIG_H_
#define COMMON_CONFIG_NETWORK_CONFIG_H_

#include <optional>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/config/config_file.h"
#include "common/net/endpoints.h"

namespace insitu {

// How a daemon meets its peers: the keys `identity`, `plaintext`,
// `plaintext_beyond_loopback`, `listen`, `advertise`, and a worker's
// `coordinator`, `proxy` and `keepalive_seconds`.
struct NetworkConfig {
  // Loads the identity, whose certificate must have this role.
  static absl::StatusOr<NetworkConfig> Read(const ConfigNode& root, Role role);

  Security security;
  // At least one of `listen` and `coordinator` is set.
  std::optional<Address> listen;
  std::optional<Address> advertise;
  std::optional<Target> coordinator;
};

}  // namespace insitu

#endif  // COMMON_CONFIG_NETWORK_CONFIG_H_
