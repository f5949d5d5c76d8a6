#include "server/coordinator/config.h"

#include "common/base/errors.h"
#include "common/base/resources.h"
#include "common/config/config_file.h"
#include "common/config/state_folder.h"
#include "server/daemon/drain_config.h"
#include "server/daemon/gpu_setup.h"
#include "server/daemon/runtime_config.h"

namespace insitu {
namespace {

constexpr int64_t kDefaultSiteWaitSeconds = 10;
constexpr int64_t kMaxSiteWaitSeconds = 86'400;
constexpr int64_t kMaxPauseSeconds = 86'400;
constexpr int64_t kMaxSessionSeconds = int64_t{30} * 86'400;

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
  absl::Status allowed = CheckPlaintext(address, config.network.security);
  if (allowed.ok()) return allowed;
  return site.Error(absl::StrCat("is wrong: ", allowed.message()));
}

absl::Status ReadPoolKeys(const ConfigNode& root, CoordinatorConfig& config) {
  constexpr int64_t kHighest = 1'000'000'000;
  int64_t threshold_kb = PoolLimits().threshold_bytes >> 10;
  RETURN_IF_ERROR(root["pool_threshold_kb"].Read(threshold_kb, 0, kHighest));
  int64_t gather_mb = AvailableMemoryBytes() / 4 >> 20;
  RETURN_IF_ERROR(root["gather_mb"].Read(gather_mb, 0, kHighest));
  config.pool_limits = {threshold_kb << 10, gather_mb << 20};
  int64_t spill_mb = kHighest;
  RETURN_IF_ERROR(root["spill_mb"].Read(spill_mb, 0, kHighest));
  config.spill_bytes = spill_mb << 20;
  std::error_code error;
  config.spill = std::filesystem::temp_directory_path(error);
  if (error) config.spill = "/tmp";
  RETURN_IF_ERROR(root["spill"].Read(config.spill));
  if (root["spill"].present() &&
      !std::filesystem::is_directory(config.spill, error)) {
    return root["spill"].Error("must name a folder that exists");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<CoordinatorConfig> CoordinatorConfig::Read(
    const ConfigNode& root) {
  RETURN_IF_ERROR(root.CheckKeys({"version",
                                  "identity",
                                  "plaintext",
                                  "plaintext_beyond_loopback",
                                  "listen",
                                  "advertise",
                                  "sites",
                                  "site_wait_seconds",
                                  "pause_seconds",
                                  "model_timeout_seconds",
                                  "model_memory_mb",
                                  "gpu",
                                  "pool_threshold_kb",
                                  "gather_mb",
                                  "spill",
                                  "spill_mb",
                                  "session_seconds",
                                  "drain_seconds",
                                  "state",
                                  "log",
                                  "http"}));
  CoordinatorConfig config;
  ASSIGN_OR_RETURN(config.network,
                   NetworkConfig::Read(root, Role::kCoordinator));
  int64_t seconds = kDefaultSiteWaitSeconds;
  RETURN_IF_ERROR(
      root["site_wait_seconds"].Read(seconds, 0, kMaxSiteWaitSeconds));
  config.site_wait = absl::Seconds(seconds);
  seconds = absl::ToInt64Seconds(config.pause_limit);
  RETURN_IF_ERROR(root["pause_seconds"].Read(seconds, 1, kMaxPauseSeconds));
  config.pause_limit = absl::Seconds(seconds);
  seconds = absl::ToInt64Seconds(config.session_lease);
  RETURN_IF_ERROR(root["session_seconds"].Read(seconds, 1, kMaxSessionSeconds));
  config.session_lease = absl::Seconds(seconds);
  ASSIGN_OR_RETURN(config.drain_limit, ReadDrainLimit(root));
  ASSIGN_OR_RETURN(config.state, ReadStateFolder(root));
  config.names_state = root["state"].present();
  ASSIGN_OR_RETURN(config.gpu, ReadGpuConfig(root));
  ASSIGN_OR_RETURN(config.runtime, ReadRuntimeLimits(root, config.gpu));
  RETURN_IF_ERROR(ReadPoolKeys(root, config));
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
