#include "server/worker/config.h"

#include "common/base/errors.h"
#include "common/base/resources.h"
#include "common/config/config_file.h"
#include "common/config/state_folder.h"
#include "server/daemon/drain_config.h"
#include "server/daemon/gpu_setup.h"
#include "server/daemon/runtime_config.h"
#include "server/worker/dataset_config.h"
#include "server/worker/policy_config.h"

namespace insitu {
namespace {

constexpr int64_t kMegabyte = 1 << 20;
constexpr int64_t kDefaultModelStoreMegabytes = 10 << 10;
constexpr int64_t kMaxThreads = 1024;
constexpr int64_t kMaxCount = 1'000'000'000;

}  // namespace

absl::StatusOr<WorkerConfig> WorkerConfig::Read(const ConfigNode& root) {
  RETURN_IF_ERROR(root.CheckKeys({"version",
                                  "name",
                                  "identity",
                                  "plaintext",
                                  "plaintext_beyond_loopback",
                                  "listen",
                                  "advertise",
                                  "coordinator",
                                  "proxy",
                                  "keepalive_seconds",
                                  "threads",
                                  "cache_mb",
                                  "state",
                                  "audit",
                                  "model_store_mb",
                                  "model_timeout_seconds",
                                  "model_memory_mb",
                                  "drain_seconds",
                                  "gpu",
                                  "log",
                                  "http",
                                  "policy",
                                  "datasets",
                                  "pool"}));
  WorkerConfig config;
  RETURN_IF_ERROR(root["name"].Require());
  RETURN_IF_ERROR(root["name"].Read(config.name));
  RETURN_IF_ERROR(root["name"].CheckName(config.name));
  if (root.Has("pool")) config.pool = root["pool"];
  if (config.pool && root["datasets"].present()) {
    return root["datasets"].Error(
        "cannot go with `pool`: a site's rows stay at the site, and a pool "
        "worker's may move");
  }
  ASSIGN_OR_RETURN(
      config.network,
      NetworkConfig::Read(root, config.pool ? Role::kPool : Role::kSite));

  int64_t threads = AvailableCpus();
  RETURN_IF_ERROR(root["threads"].Read(threads, 1, kMaxThreads));
  config.threads = static_cast<int>(threads);
  int64_t cache_mb = AvailableMemoryBytes() / 2 / kMegabyte;
  RETURN_IF_ERROR(root["cache_mb"].Read(cache_mb, 0, kMaxCount));
  config.cache_bytes = cache_mb * kMegabyte;

  ASSIGN_OR_RETURN(config.state, ReadStateFolder(root));
  RETURN_IF_ERROR(root["audit"].Read(config.audit));
  if (!config.audit && !config.network.security.plaintext) {
    return root["audit"].Error("can be false only with `plaintext: true`");
  }
  int64_t store_mb = kDefaultModelStoreMegabytes;
  RETURN_IF_ERROR(root["model_store_mb"].Read(store_mb, 0, kMaxCount));
  config.model_store_bytes = store_mb * kMegabyte;
  ASSIGN_OR_RETURN(config.gpu, ReadGpuConfig(root));
  ASSIGN_OR_RETURN(config.runtime, ReadRuntimeLimits(root, config.gpu));
  ASSIGN_OR_RETURN(config.drain_limit, ReadDrainLimit(root));

  ASSIGN_OR_RETURN(config.policy, ReadPolicy(root, root["policy"], Policy()));
  ASSIGN_OR_RETURN(config.datasets, ReadDatasets(root, config.policy));
  return config;
}

}  // namespace insitu
