#include "server/worker/pool/pool_config.h"

#include "common/base/errors.h"
#include "common/base/resources.h"
#include "common/pki/pem.h"

namespace insitu {
namespace {

constexpr int64_t kMostMegabytes = 1'000'000'000;

// curl would open the file only for a request, and not say what is wrong.
absl::Status ReadS3Authorities(const ConfigNode& node, PoolRoot& root) {
  if (!node.present()) return absl::OkStatus();
  if (!root.path.starts_with("s3://") || root.endpoint.starts_with("http://")) {
    return node.Error("is only for S3 over https://");
  }
  std::filesystem::path file;
  RETURN_IF_ERROR(node.Read(file));
  root.ca_file = file;
  const absl::Status status =
      pki::LoadPemFile(file, pki::ParseCertificates).status();
  return status.ok() ? status
                     : node.Error(absl::StrCat("is wrong: ", status.message()));
}

absl::StatusOr<PoolRoot> ReadPoolRoot(const ConfigNode& node) {
  PoolRoot root;
  if (node.IsMap()) {
    RETURN_IF_ERROR(
        node.CheckKeys({"path", "write", "endpoint", "region", "ca_file"}));
    RETURN_IF_ERROR(node["write"].Read(root.writable));
    RETURN_IF_ERROR(node["endpoint"].Read(root.endpoint));
    RETURN_IF_ERROR(node["region"].Read(root.region));
  }
  const ConfigNode path = node.IsMap() ? node["path"] : node;
  RETURN_IF_ERROR(path.Read(root.path));
  if (root.path.empty()) return path.Error("needs a folder or an s3:// URI");
  if (node.IsMap()) {
    RETURN_IF_ERROR(ReadS3Authorities(node["ca_file"], root));
  }
  if (root.path.starts_with("s3://")) return root;
  if (root.path.find("://") != std::string::npos) {
    return path.Error("must be a folder or an s3:// URI");
  }
  if (!root.endpoint.empty() || !root.region.empty()) {
    return node.Error("is a folder, so it has no `endpoint` or `region`");
  }
  std::filesystem::path folder;
  RETURN_IF_ERROR(path.Read(folder));
  std::error_code error;
  root.path = std::filesystem::absolute(folder, error);
  if (error) return path.Error(absl::StrCat("is wrong: ", error.message()));
  if (!std::filesystem::is_directory(root.path, error)) {
    return path.Error(
        absl::StrCat("is wrong: the root `", root.path, "` is not a folder"));
  }
  return root;
}

}  // namespace

absl::StatusOr<PoolConfig> PoolConfig::Read(const ConfigNode& block) {
  RETURN_IF_ERROR(
      block.CheckKeys({"memory_mb", "spill", "spill_mb", "roots", "only_for"}));
  int64_t memory_mb = AvailableMemoryBytes() / 2 >> 20;
  RETURN_IF_ERROR(block["memory_mb"].Read(memory_mb, 0, kMostMegabytes));
  int64_t spill_mb = kMostMegabytes;
  RETURN_IF_ERROR(block["spill_mb"].Read(spill_mb, 0, kMostMegabytes));
  PoolConfig config = {.memory_bytes = memory_mb << 20,
                       .spill_bytes = spill_mb << 20};

  std::error_code error;
  config.spill = std::filesystem::temp_directory_path(error);
  if (error) config.spill = "/tmp";
  RETURN_IF_ERROR(block["spill"].Read(config.spill));

  ASSIGN_OR_RETURN(const std::vector<ConfigNode> roots, block["roots"].Items());
  for (const ConfigNode& root : roots) {
    ASSIGN_OR_RETURN(config.roots.emplace_back(), ReadPoolRoot(root));
  }
  if (block.Has("only_for")) {
    // Or a name that was left out would open the worker to everyone.
    if (!block["only_for"].present()) {
      return block["only_for"].Error("needs an analyst's name");
    }
    RETURN_IF_ERROR(block["only_for"].Read(config.only_for.emplace()));
  }
  return config;
}

}  // namespace insitu
