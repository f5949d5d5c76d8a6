#include "common/config/config_file.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "utf8_validity.h"
#include "yaml-cpp/yaml.h"

namespace insitu {
namespace {

constexpr size_t kMaxNameBytes = 128;
// No block of a configuration lies deeper, and an alias can make a loop.
constexpr int kMaxBlockDepth = 8;

ConfigLayer Within(ConfigLayer layer, const YAML::Node& node) {
  layer.node = std::make_shared<const YAML::Node>(node);
  if (!node.IsNull()) layer.line = node.Mark().line + 1;
  return layer;
}

bool IsSwitch(const YAML::Node& node, bool position) {
  bool value = false;
  return YAML::convert<bool>::decode(node, value) && value == position;
}

}  // namespace

absl::StatusOr<ConfigNode> ConfigNode::Load(const std::filesystem::path& file,
                                            const ConfigOverrides& overrides) {
  ConfigLayer base = {
      .node = std::make_shared<const YAML::Node>(YAML::NodeType::Map),
      .origin = "the configuration"};
  if (!file.empty() || overrides.empty()) {
    ASSIGN_OR_RETURN(base, ConfigLayer::OfFile(file));
  }
  ConfigNode root(std::move(base));
  for (const ConfigOverride& setting : overrides) {
    ASSIGN_OR_RETURN(ConfigLayer layer, ConfigLayer::OfOverride(setting));
    RETURN_IF_ERROR(root.CheckKeepsBlocks(ConfigNode(layer), 0));
    root.Cover(std::move(layer));
  }
  int64_t version = kConfigVersion;
  if (!root["version"].Read(version, 1, kConfigVersion).ok()) {
    return root["version"].Error(
        absl::StrCat("must be from 1 to ", kConfigVersion, " for this build"));
  }
  return root;
}

// Or `datasets.visits=new.csv` would take the dataset's policy away.
absl::Status ConfigNode::CheckKeepsBlocks(const ConfigNode& above,
                                          int depth) const {
  if (!IsMap()) return absl::OkStatus();
  if (depth > kMaxBlockDepth) return above.Error("is nested too deeply");
  if (!above.IsMap()) {
    const YAML::Node& value = *above.top().node;
    if (IsSwitch(value, true) || IsSwitch(value, false))
      return absl::OkStatus();
    return above.Error(absl::StrCat("would replace the whole block at ",
                                    layers_.front().Place(),
                                    "; set one of its keys instead"));
  }
  ASSIGN_OR_RETURN(const std::vector<ConfigNode> entries, above.Entries());
  for (const ConfigNode& entry : entries) {
    RETURN_IF_ERROR((*this)[entry.key_].CheckKeepsBlocks(entry, depth + 1));
  }
  return absl::OkStatus();
}

void ConfigNode::Cover(ConfigLayer layer) {
  if (IsMap() && IsSwitch(*layer.node, true)) return;
  if (!IsMap() || !layer.node->IsMap()) layers_.clear();
  layers_.push_back(std::move(layer));
}

bool ConfigNode::present() const { return top().node && !top().node->IsNull(); }
bool ConfigNode::IsMap() const { return top().node && top().node->IsMap(); }
bool ConfigNode::Has(std::string_view key) const {
  return (*this)[key].top().node != nullptr;
}

ConfigNode ConfigNode::AbsentChild(std::string_view key) const {
  ConfigNode child(layers_.front());
  child.layers_.front().node = nullptr;
  child.key_ = key;
  child.path_ = absl::StrCat(path_, path_.empty() ? "" : ".", key);
  return child;
}

ConfigNode ConfigNode::operator[](std::string_view key) const {
  ConfigNode child = AbsentChild(key);
  if (!IsMap()) return child;
  for (const ConfigLayer& layer : layers_) {
    const YAML::Node value = (*layer.node)[std::string(key)];
    if (value.IsDefined()) child.Cover(Within(layer, value));
  }
  return child;
}

absl::StatusOr<std::vector<ConfigNode>> ConfigNode::Entries() const {
  std::vector<ConfigNode> entries;
  if (!present()) return entries;
  if (!IsMap()) return Error("must be a map of `key: value` lines");
  absl::flat_hash_map<std::string, size_t> positions;
  for (const ConfigLayer& layer : layers_) {
    absl::flat_hash_set<std::string> seen;
    for (const auto& entry : *layer.node) {
      if (!entry.first.IsScalar() ||
          !utf8_range::IsStructurallyValid(entry.first.Scalar())) {
        ConfigNode at_fault = *this;
        at_fault.layers_ = {layer};
        return at_fault.Error("has a key that is not UTF-8 text");
      }
      ConfigLayer value = Within(layer, entry.second);
      value.line = entry.first.Mark().line + 1;
      ConfigNode child = AbsentChild(entry.first.Scalar());
      child.Cover(value);
      if (!seen.insert(child.key_).second) return child.Error("is given twice");
      const auto [at, is_new] = positions.emplace(child.key_, entries.size());
      if (is_new) {
        entries.push_back(std::move(child));
      } else {
        entries[at->second].Cover(std::move(value));
      }
    }
  }
  return entries;
}

absl::StatusOr<std::vector<ConfigNode>> ConfigNode::Items() const {
  std::vector<ConfigNode> items;
  if (!present()) return items;
  if (!top().node->IsSequence()) return Error("must be a list, as in [a, b]");
  for (const YAML::Node& node : *top().node) {
    items.push_back(AbsentChild(absl::StrCat(items.size() + 1)));
    items.back().Cover(Within(top(), node));
  }
  return items;
}

absl::Status ConfigNode::CheckKeys(
    std::initializer_list<std::string_view> known) const {
  ASSIGN_OR_RETURN(const std::vector<ConfigNode> entries, Entries());
  for (const ConfigNode& entry : entries) {
    if (std::ranges::count(known, entry.key_) > 0) continue;
    return entry.Error("is not a known key; these are: " +
                       absl::StrJoin(known, ", "));
  }
  return absl::OkStatus();
}

absl::Status ConfigNode::Require() const {
  return present() ? absl::OkStatus() : Error("is required");
}

absl::Status ConfigNode::Read(std::string& out) const {
  if (!present()) return absl::OkStatus();
  if (!top().node->IsScalar()) return Error("must be a single value");
  if (!utf8_range::IsStructurallyValid(top().node->Scalar())) {
    return Error("is not UTF-8; save the file in that encoding");
  }
  out = top().node->Scalar();
  return absl::OkStatus();
}

absl::Status ConfigNode::Read(bool& out) const {
  if (!present() || YAML::convert<bool>::decode(*top().node, out)) {
    return absl::OkStatus();
  }
  return Error("must be true or false");
}

absl::Status ConfigNode::Read(int64_t& out, int64_t lowest,
                              int64_t highest) const {
  if (!present()) return absl::OkStatus();
  int64_t value = 0;
  if (!absl::SimpleAtoi(top().node->Scalar(), &value) || value < lowest ||
      value > highest) {
    return Error(
        absl::StrCat("must be a whole number from ", lowest, " to ", highest));
  }
  out = value;
  return absl::OkStatus();
}

absl::Status ConfigNode::Read(std::vector<std::string>& out) const {
  if (!present()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<ConfigNode> items, Items());
  out.clear();
  for (const ConfigNode& item : items) {
    if (!item.present()) {
      return item.Error("is YAML's null; put it in quotes to mean the text");
    }
    RETURN_IF_ERROR(item.Read(out.emplace_back()));
  }
  return absl::OkStatus();
}

absl::Status ConfigNode::Read(Address& out) const {
  std::string text = out.Text();
  RETURN_IF_ERROR(Read(text));
  absl::StatusOr<Address> address = Address::Parse(text);
  if (!address.ok()) {
    return Error(absl::StrCat("is wrong: ", address.status().message()));
  }
  out = *std::move(address);
  return absl::OkStatus();
}

absl::Status ConfigNode::Read(std::filesystem::path& out) const {
  std::string text;
  RETURN_IF_ERROR(Read(text));
  if (present()) out = top().file.parent_path() / text;
  return absl::OkStatus();
}

absl::Status ConfigNode::CheckName(std::string_view name) const {
  if (name.empty() || name.size() > kMaxNameBytes ||
      std::ranges::any_of(name, absl::ascii_iscntrl)) {
    return Error(absl::StrCat("needs a name of 1 to ", kMaxNameBytes,
                              " bytes, without control characters"));
  }
  return absl::OkStatus();
}

absl::Status ConfigNode::Error(std::string_view problem) const {
  // A fault in a block as a whole is the file's, if the file has the block.
  return PlanError(layers_.front().Place(), ": ",
                   path_.empty() ? "the file" : "`" + path_ + "`", " ",
                   problem);
}

}  // namespace insitu
