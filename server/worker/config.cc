#include "server/worker/config.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "common/base/resources.h"
#include "common/config/config_file.h"
#include "common/config/state_folder.h"
#include "server/daemon/runtime_config.h"

namespace insitu {
namespace {

constexpr int64_t kMegabyte = 1 << 20;
constexpr int64_t kDefaultModelStoreMegabytes = 10 << 10;
constexpr int64_t kMaxThreads = 1024;
constexpr int64_t kMaxCount = 1'000'000'000;

// Overrides the keys of `policy` that the node has. A block is never public
// unless it says so itself, or its thresholds would silently not apply.
absl::Status ReadPolicy(const ConfigNode& node, Policy& policy) {
  RETURN_IF_ERROR(node.CheckKeys(
      {"mode", "min_rows", "min_cell", "allow", "secure_aggregation"}));
  if (!node.present()) return absl::OkStatus();
  std::string mode = "aggregate";
  RETURN_IF_ERROR(node["mode"].Read(mode));
  if (mode != "aggregate" && mode != "public") {
    return node["mode"].Error(
        mode == "approved"
            ? "cannot be `approved`: that mode is not available yet"
            : "must be `aggregate` or `public`");
  }
  policy.mode =
      mode == "public" ? Policy::Mode::kPublic : Policy::Mode::kAggregate;
  RETURN_IF_ERROR(node["min_rows"].Read(policy.min_rows, 0, kMaxCount));
  RETURN_IF_ERROR(node["min_cell"].Read(policy.min_cell, 0, kMaxCount));
  RETURN_IF_ERROR(node["allow"].Read(policy.allow));
  for (const std::string& permission : policy.allow) {
    if (std::ranges::count(kPermissions, permission) > 0) continue;
    return node["allow"].Error(absl::StrCat("has `", permission,
                                            "`; the permissions are ",
                                            absl::StrJoin(kPermissions, ", ")));
  }

  return node["secure_aggregation"].Read(policy.secure_aggregation);
}

absl::Status ReadMissing(const ConfigNode& node, DatasetOptions& options) {
  if (!node.present()) return absl::OkStatus();
  if (!node.IsMap()) return node.Read(options.missing["*"]);
  ASSIGN_OR_RETURN(const std::vector<ConfigNode> columns, node.Entries());
  for (const ConfigNode& column : columns) {
    RETURN_IF_ERROR(column.Read(options.missing[column.key()]));
  }
  return absl::OkStatus();
}

absl::Status ReadDataset(const ConfigNode& node, DatasetConfig& dataset) {
  DatasetOptions& options = dataset.options;
  RETURN_IF_ERROR(node.CheckName(node.key()));
  RETURN_IF_ERROR(node.Require());
  if (!node.IsMap()) return node.Read(options.path);
  RETURN_IF_ERROR(
      node.CheckKeys({"path", "format", "columns", "missing", "delimiter",
                      "decimal", "encoding", "skip_rows", "policy"}));
  RETURN_IF_ERROR(node["path"].Require());
  RETURN_IF_ERROR(node["path"].Read(options.path));
  RETURN_IF_ERROR(node["format"].Read(options.format));
  RETURN_IF_ERROR(node["columns"].Read(options.columns));
  RETURN_IF_ERROR(ReadMissing(node["missing"], options));
  RETURN_IF_ERROR(node["delimiter"].Read(options.delimiter));
  RETURN_IF_ERROR(node["decimal"].Read(options.decimal));
  RETURN_IF_ERROR(node["encoding"].Read(options.encoding));
  RETURN_IF_ERROR(node["skip_rows"].Read(options.skip_rows, 0, kMaxCount));
  return ReadPolicy(node["policy"], dataset.policy);
}

}  // namespace

absl::StatusOr<WorkerConfig> WorkerConfig::Load(
    const std::filesystem::path& file) {
  ASSIGN_OR_RETURN(const ConfigNode root, ConfigNode::Load(file));
  RETURN_IF_ERROR(root.CheckKeys(
      {"version", "name", "identity", "plaintext", "plaintext_beyond_loopback",
       "listen", "advertise", "coordinator", "proxy", "keepalive_seconds",
       "threads", "cache_mb", "state", "model_store_mb",
       "model_timeout_seconds", "model_memory_mb", "policy", "datasets"}));
  WorkerConfig config;
  RETURN_IF_ERROR(root["name"].Require());
  RETURN_IF_ERROR(root["name"].Read(config.name));
  RETURN_IF_ERROR(root["name"].CheckName(config.name));
  ASSIGN_OR_RETURN(config.network, NetworkConfig::Read(root, Role::kSite));

  int64_t threads = AvailableCpus();
  RETURN_IF_ERROR(root["threads"].Read(threads, 1, kMaxThreads));
  config.threads = static_cast<int>(threads);
  int64_t cache_mb = AvailableMemoryBytes() / 2 / kMegabyte;
  RETURN_IF_ERROR(root["cache_mb"].Read(cache_mb, 0, kMaxCount));
  config.cache_bytes = cache_mb * kMegabyte;

  ASSIGN_OR_RETURN(config.state, ReadStateFolder(root, file));
  int64_t store_mb = kDefaultModelStoreMegabytes;
  RETURN_IF_ERROR(root["model_store_mb"].Read(store_mb, 0, kMaxCount));
  config.model_store_bytes = store_mb * kMegabyte;
  ASSIGN_OR_RETURN(config.runtime, ReadRuntimeLimits(root));

  Policy& site_policy = config.policy;
  RETURN_IF_ERROR(ReadPolicy(root["policy"], site_policy));
  ASSIGN_OR_RETURN(const std::vector<ConfigNode> datasets,
                   root["datasets"].Entries());
  for (const ConfigNode& node : datasets) {
    DatasetConfig& dataset = config.datasets[node.key()];
    dataset.policy = site_policy;
    RETURN_IF_ERROR(ReadDataset(node, dataset));
  }
  return config;
}

}  // namespace insitu
