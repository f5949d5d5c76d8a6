#include "server/coordinator/config.h"

#include "common/base/errors.h"
#include "common/config/config_file.h"
#include "server/daemon/runtime_config.h"

namespace insitu {
namespace {

constexpr int64_t kDefaultSiteWaitSeconds = 10;
constexpr int64_t kMaxSiteWaitSeconds = 86'400;

absl::Status ReadSite(const ConfigNode& site, CoordinatorConfig& config) {
  std::string text;
  RETURN_IF_ERROR(site.Read(text));
  if (text == "dials_in") {
    config.sites_dialling_in.push_back(site.key());
    return absl::OkStatus();
  }
  if (text.find(':') == std::string::npos) {
    return site.Error("must be `dials_in`, or HOST:PORT as in 127.0.0.1:7001");
  }
  Address& address = config.dialled_sites[site.key()];
  RETURN_IF_ERROR(site.Read(address));
  const absl::Status allowed = CheckPlaintext(address, config.network.security);
  if (allowed.ok()) return allowed;
  return site.Error(absl::StrCat("is wrong: ", allowed.message()));
}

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
    RETURN_IF_ERROR(ReadSite(site, config));
  }
  return config;
}

}  // namespace insitu
