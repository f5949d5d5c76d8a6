// One source of settings, parsed.
#ifndef COMMON_CONFIG_CONFIG_LAYER_H_
#define COMMON_CONFIG_CONFIG_LAYER_H_

#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common/config/overrides.h"

namespace YAML {  // NOLINT(readability-identifier-naming)
class Node;
}  // namespace YAML

namespace insitu {

// What a file, a variable or a flag says at some key.
struct ConfigLayer {
  // Both give a map.
  static absl::StatusOr<ConfigLayer> OfFile(const std::filesystem::path& file);
  static absl::StatusOr<ConfigLayer> OfOverride(const ConfigOverride& setting);

  // "worker.yaml:7", or the override's origin.
  std::string Place() const;

  std::shared_ptr<const YAML::Node> node;  // Null if it says nothing.
  std::filesystem::path file;              // Empty for an override.
  std::string origin;
  int line = 1;
};

}  // namespace insitu

#endif  // COMMON_CONFIG_CONFIG_LAYER_H_
