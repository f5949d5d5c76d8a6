#include "common/config/network_config.h"

#include "common/base/errors.h"

namespace insitu {

absl::StatusOr<NetworkConfig> NetworkConfig::Read(const ConfigNode& root,
                                                  Role /*role*/) {
  NetworkConfig config = {.security = {.plaintext = true}};
  if (root["coordinator"].present()) {
    config.coordinator = {.roles = {Role::kCoordinator}};
    RETURN_IF_ERROR(root["coordinator"].Read(config.coordinator->address));
    if (!root["listen"].present()) return config;
  }
  RETURN_IF_ERROR(root["listen"].Require());
  RETURN_IF_ERROR(root["listen"].Read(config.listen.emplace()));
  return config;
}

}  // namespace insitu
