#ifndef COMMON_CONFIG_CONFIG_FILE_H_
#define COMMON_CONFIG_CONFIG_FILE_H_

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/config_layer.h"
#include "common/config/overrides.h"
#include "common/net/endpoints.h"

namespace insitu {

inline constexpr int64_t kConfigVersion = 2;

// A part of a YAML configuration file, as overrides have changed it. Blocks
// merge key by key, and `true` leaves a block as it is. Errors name the key,
// and the file and line or the override.
class ConfigNode {
 public:
  // Also checks `version`, which may be left out. With overrides, `file` may be
  // empty.
  static absl::StatusOr<ConfigNode> Load(const std::filesystem::path& file,
                                         const ConfigOverrides& overrides = {});

  // For the root. Empty if there is none.
  const std::filesystem::path& file() const { return layers_.front().file; }

  // The key that this node stands under.
  const std::string& key() const { return key_; }
  // False for a key that is absent or has no value.
  bool present() const;
  bool IsMap() const;
  // Whether this map has the key, even without a value.
  bool Has(std::string_view key) const;

  ConfigNode operator[](std::string_view key) const;
  // A map's values. A key that is given twice is an error.
  absl::StatusOr<std::vector<ConfigNode>> Entries() const;
  // A list's items, whose keys count from 1.
  absl::StatusOr<std::vector<ConfigNode>> Items() const;
  // A misspelt key must not pass for a default.
  absl::Status CheckKeys(std::initializer_list<std::string_view> known) const;
  absl::Status Require() const;

  // These leave `out` as it is if the node is not present.
  absl::Status Read(std::string& out) const;
  absl::Status Read(bool& out) const;
  absl::Status Read(int64_t& out, int64_t lowest, int64_t highest) const;
  absl::Status Read(std::vector<std::string>& out) const;
  absl::Status Read(Address& out) const;
  // Relative to the file's folder, or from an override to the working one.
  absl::Status Read(std::filesystem::path& out) const;

  // For the name of a site or a dataset, which appears in messages and plans.
  absl::Status CheckName(std::string_view name) const;
  absl::Status Error(std::string_view problem) const;

 private:
  explicit ConfigNode(ConfigLayer layer) : layers_{std::move(layer)} {}

  const ConfigLayer& top() const { return layers_.back(); }
  ConfigNode AbsentChild(std::string_view key) const;
  void Cover(ConfigLayer layer);
  absl::Status CheckKeepsBlocks(const ConfigNode& above, int depth) const;

  // In rising order, and never empty. If there are several, all are maps.
  std::vector<ConfigLayer> layers_;
  std::string key_;
  std::string path_;  // "datasets.visits.path"
};

}  // namespace insitu

#endif  // COMMON_CONFIG_CONFIG_FILE_H_
