#include "server/coordinator/config.h"

#include "common/base/errors.h"
#include "common/config/config_file.h"
#include "server/daemon/runtime_config.h"

namespace insitu {
namespace {

constexpr int64_t kDefaultSiteWaitSeconds = 10;
constexpr int64_t kMaxSiteWaitSeconds = 86'400;

}  // namespace

absl::StatusOr<CoordinatorConfig> CoordinatorConfig::Load(
    const std::filesystem::path& file) {
  ASSIGN_OR_RETURN(const ConfigNode root, ConfigNode::Load(file));
  RETURN_IF_ERROR(root.CheckKeys({"version", "identity", "plaintext",
                                  "plaintext_beyond_loopback", "listen",
                                  "advertise", "sites", "site_wait_seconds",
                                  "model_timeout_seconds", "model_memory_mb"}));
  CoordinatorConfig config;
  ASSIGN_OR_RETURN(config.network,
                   NetworkConfig::Read(root, Role::kCoordinator));
  int64_t seconds = kDefaultSiteWaitSeconds;
  RETURN_IF_ERROR(
      root["site_wait_seconds"].Read(seconds, 0, kMaxSiteWaitSeconds));
  config.site_wait = absl::Seconds(seconds);
  ASSIGN_OR_RETURN(config.runtime, ReadRuntimeLimits(root));
  ASSIGN_OR_RETURN(const std::vector<ConfigNode> sites,
                   root["sites"].Entries());
  for (const ConfigNode& site : sites) {
    RETURN_IF_ERROR(site.CheckName(site.key()));
    RETURN_IF_ERROR(site.Require());
    RETURN_IF_ERROR(site.Read(config.sites[site.key()]));
  }
  return config;
}

}  // namespace insitu
