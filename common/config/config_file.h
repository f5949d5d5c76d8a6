#ifndef COMMON_CONFIG_CONFIG_FILE_H_
#define COMMON_CONFIG_CONFIG_FILE_H_

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/net/endpoints.h"

namespace YAML {  // NOLINT(readability-identifier-naming)
class Node;
}  // namespace YAML

namespace insitu {

inline constexpr int64_t kConfigVersion = 2;

// A part of a YAML configuration file. Errors name the file, line and key.
class ConfigNode {
 public:
  // Also checks the file's `version`, which may be left out.
  static absl::StatusOr<ConfigNode> Load(const std::filesystem::path& file);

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
  // Relative to the configuration file's folder.
  absl::Status Read(std::filesystem::path& out) const;

  // For the name of a site or a dataset, which appears in messages and plans.
  absl::Status CheckName(std::string_view name) const;
  absl::Status Error(std::string_view problem) const;

 private:
  ConfigNode() = default;
  ConfigNode Child(const YAML::Node& node, std::string_view key) const;

  std::shared_ptr<const YAML::Node> node_;  // Null if absent.
  std::filesystem::path file_;
  std::string key_;
  std::string path_;  // "datasets.visits.path"
  int line_ = 1;
};

}  // namespace insitu

#endif  // COMMON_CONFIG_CONFIG_FILE_H_
