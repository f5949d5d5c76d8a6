#include "server/worker/policy_config.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"
#include "common/base/errors.h"

namespace insitu {
namespace {

constexpr int64_t kMaxThreshold = 1'000'000'000;
// In a file of version 1, these may be empty and then count as left out.
constexpr std::array<std::string_view, 4> kFirstPolicyKeys = {
    "mode", "min_rows", "min_cell", "allow"};

// A list whose items were all commented out must not pass for "no limit".
absl::Status CheckNoEmptyKey(const ConfigNode& root, const ConfigNode& block) {
  std::string version;
  RETURN_IF_ERROR(root["version"].Read(version));
  ASSIGN_OR_RETURN(const std::vector<ConfigNode> entries, block.Entries());
  for (const ConfigNode& entry : entries) {
    if (entry.present()) continue;
    if (version == "1" &&
        std::ranges::count(kFirstPolicyKeys, entry.key()) > 0) {
      continue;
    }
    return entry.Error(
        "has no value; give it one, such as [] for an empty list, or remove "
        "the key");
  }
  return absl::OkStatus();
}

// A block is never public unless it says so itself, or its thresholds would
// silently not apply. Nor does it drop the need for approval by saying nothing.
absl::Status ReadMode(const ConfigNode& node, Policy& policy) {
  if (policy.mode == Policy::Mode::kPublic) {
    policy.mode = Policy::Mode::kAggregate;
  }
  std::string name(policy.ModeName());
  RETURN_IF_ERROR(node.Read(name));
  const auto* found = std::ranges::find(Policy::kModeNames, name);
  if (found == Policy::kModeNames.end()) {
    return node.Error("must be `aggregate`, `approved` or `public`");
  }
  policy.mode = static_cast<Policy::Mode>(found - Policy::kModeNames.begin());
  return absl::OkStatus();
}

// For the same reason, an override may set no threshold on a public block.
absl::Status CheckOverridesApply(const ConfigNode& block,
                                 const Policy& policy) {
  if (policy.mode != Policy::Mode::kPublic) return absl::OkStatus();
  const std::vector<ConfigNode> layers = block.Layers();
  for (size_t i = layers.size() - 1; i > 0 && !layers[i].Has("mode"); --i) {
    for (const char* key : {"min_rows", "min_cell"}) {
      if (!layers[i].Has(key)) continue;
      return layers[i][key].Error("would not apply, since `mode` is `public`");
    }
  }
  return absl::OkStatus();
}

absl::Status ReadPermissions(const ConfigNode& node, Policy& policy) {
  RETURN_IF_ERROR(node.Read(policy.allow));
  for (const std::string& permission : policy.allow) {
    if (std::ranges::count(kPermissions, permission) > 0) continue;
    return node.Error(absl::StrCat("has `", permission,
                                   "`; the permissions are ",
                                   absl::StrJoin(kPermissions, ", ")));
  }
  return absl::OkStatus();
}

absl::Status ReadAnalysts(const ConfigNode& node, Policy& policy) {
  if (!node.present()) return absl::OkStatus();
  Strings& names = policy.analysts.emplace();
  RETURN_IF_ERROR(node.Read(names));
  for (const std::string& name : names) RETURN_IF_ERROR(node.CheckName(name));
  return absl::OkStatus();
}

absl::Status ReadExpiry(const ConfigNode& node, Policy& policy) {
  if (!node.present()) return absl::OkStatus();
  std::string text;
  RETURN_IF_ERROR(node.Read(text));
  absl::CivilDay day;
  // The parser also takes 27-1-5, as a day of the year 27.
  if (text.size() != std::string_view("YYYY-MM-DD").size() || text[0] == '-' ||
      !absl::ParseCivilTime(text, &day) || absl::FormatCivilTime(day) != text) {
    return node.Error("must be a date, as in 2030-12-31");
  }
  policy.expires = day;
  return absl::OkStatus();
}

absl::Status AddHiddenColumns(const ConfigNode& node, Policy& policy) {
  Strings names;
  RETURN_IF_ERROR(node.Read(names));
  policy.hidden_columns.insert(policy.hidden_columns.end(), names.begin(),
                               names.end());
  return absl::OkStatus();
}

absl::Status ReadSecureAggregation(const ConfigNode& root,
                                   const ConfigNode& node, Policy& policy) {
  RETURN_IF_ERROR(node.Read(policy.secure_aggregation));
  if (!policy.secure_aggregation || root["identity"].present()) {
    return absl::OkStatus();
  }
  return node.Error("needs an `identity`, to sign the site's key shares");
}

}  // namespace

absl::StatusOr<Policy> ReadPolicy(const ConfigNode& root,
                                  const ConfigNode& block, Policy inherited) {
  if (!block.present()) return inherited;
  RETURN_IF_ERROR(block.CheckKeys({"mode", "min_rows", "min_cell", "allow",
                                   "secure_aggregation", "analysts",
                                   "hidden_columns", "expires"}));
  RETURN_IF_ERROR(CheckNoEmptyKey(root, block));
  Policy policy = std::move(inherited);
  RETURN_IF_ERROR(ReadMode(block["mode"], policy));
  RETURN_IF_ERROR(block["min_rows"].Read(policy.min_rows, 0, kMaxThreshold));
  RETURN_IF_ERROR(block["min_cell"].Read(policy.min_cell, 0, kMaxThreshold));
  RETURN_IF_ERROR(ReadPermissions(block["allow"], policy));
  RETURN_IF_ERROR(ReadAnalysts(block["analysts"], policy));
  RETURN_IF_ERROR(ReadExpiry(block["expires"], policy));
  for (const ConfigNode& layer : block.Layers()) {
    RETURN_IF_ERROR(AddHiddenColumns(layer["hidden_columns"], policy));
  }
  RETURN_IF_ERROR(CheckOverridesApply(block, policy));
  RETURN_IF_ERROR(
      ReadSecureAggregation(root, block["secure_aggregation"], policy));
  return policy;
}

}  // namespace insitu
