#include "common/config/config_file.h"

#include <algorithm>
#include <fstream>
#include <sstream>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "utf8_validity.h"
#include "yaml-cpp/eventhandler.h"
#include "yaml-cpp/yaml.h"

namespace insitu {
namespace {

constexpr size_t kMaxNameBytes = 128;
constexpr size_t kMaxFileBytes = 16 << 20;

// Keeps only the line on which the last document began.
struct DocumentStarts : YAML::EventHandler {
  using Mark = YAML::Mark;
  using Style = YAML::EmitterStyle::value;

  void OnDocumentStart(const Mark& mark) override { line = mark.line + 1; }
  void OnDocumentEnd() override {}
  void OnNull(const Mark&, YAML::anchor_t) override {}
  void OnAlias(const Mark&, YAML::anchor_t) override {}
  void OnScalar(const Mark&, const std::string&, YAML::anchor_t,
                const std::string&) override {}
  void OnSequenceStart(const Mark&, const std::string&, YAML::anchor_t,
                       Style) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const Mark&, const std::string&, YAML::anchor_t,
                  Style) override {}
  void OnMapEnd() override {}

  int line = 0;
};

// 0 if there is none. YAML::LoadAll would never return from a stray comma, in
// which it sees one empty document after another.
int LineOfSecondDocument(const std::string& text) {
  std::istringstream input(text);
  YAML::Parser parser(input);
  DocumentStarts starts;
  parser.HandleNextDocument(starts);
  return parser.HandleNextDocument(starts) ? starts.line : 0;
}

}  // namespace

absl::StatusOr<ConfigNode> ConfigNode::Load(const std::filesystem::path& file) {
  std::error_code ignored;
  std::ifstream input(file, std::ios::binary);
  if (!input || std::filesystem::is_directory(file, ignored)) {
    return PlanError("cannot read the configuration file ", file.string());
  }
  ConfigNode root;
  root.file_ = file;
  std::string text;
  for (char next = 0; text.size() <= kMaxFileBytes && input.get(next);)
    text += next;
  if (input.bad())
    return PlanError("cannot read the configuration file ", file.string());
  if (text.size() > kMaxFileBytes) {
    return root.Error(
        absl::StrCat("is longer than ", kMaxFileBytes >> 20, " MiB"));
  }
  try {
    const YAML::Node document = YAML::Load(text);
    // A policy in a second document would silently not apply.
    const int second = LineOfSecondDocument(text);
    if (second != 0 || !document.IsMap()) {
      root.line_ = std::max(second, 1);
      return root.Error("must be one YAML document of `key: value` lines");
    }
    root.node_ = std::make_shared<const YAML::Node>(document);
  } catch (const YAML::Exception& error) {
    root.line_ = error.mark.line + 1;
    return root.Error(
        absl::StrCat("is not valid YAML (", error.msg,
                     "). Tabs and no-break spaces are a common cause"));
  }
  int64_t version = kConfigVersion;
  if (!root["version"].Read(version, 1, kConfigVersion).ok()) {
    return root["version"].Error(
        absl::StrCat("must be from 1 to ", kConfigVersion, " for this build"));
  }
  return root;
}

bool ConfigNode::present() const { return node_ && !node_->IsNull(); }
bool ConfigNode::IsMap() const { return node_ && node_->IsMap(); }
bool ConfigNode::Has(std::string_view key) const {
  return IsMap() && (*this)[key].node_ != nullptr;
}

ConfigNode ConfigNode::Child(const YAML::Node& node,
                             std::string_view key) const {
  ConfigNode child = *this;
  child.node_ = node.IsDefined() ? std::make_shared<YAML::Node>(node) : nullptr;
  child.key_ = key;
  child.path_ = absl::StrCat(path_, path_.empty() ? "" : ".", key);
  if (child.present()) child.line_ = node.Mark().line + 1;
  return child;
}

ConfigNode ConfigNode::operator[](std::string_view key) const {
  if (!IsMap()) return Child(YAML::Node(), key);
  return Child((*node_)[std::string(key)], key);
}

absl::StatusOr<std::vector<ConfigNode>> ConfigNode::Entries() const {
  std::vector<ConfigNode> entries;
  if (!present()) return entries;
  if (!IsMap()) return Error("must be a map of `key: value` lines");
  absl::flat_hash_set<std::string> seen;
  for (const auto& entry : *node_) {
    if (!entry.first.IsScalar() ||
        !utf8_range::IsStructurallyValid(entry.first.Scalar())) {
      return Error("has a key that is not UTF-8 text");
    }
    ConfigNode child = Child(entry.second, entry.first.Scalar());
    child.line_ = entry.first.Mark().line + 1;
    if (!seen.insert(child.key_).second) return child.Error("is given twice");
    entries.push_back(std::move(child));
  }
  return entries;
}

absl::StatusOr<std::vector<ConfigNode>> ConfigNode::Items() const {
  std::vector<ConfigNode> items;
  if (!present()) return items;
  if (!node_->IsSequence()) return Error("must be a list, as in [a, b]");
  for (const YAML::Node& node : *node_) {
    items.push_back(Child(node, absl::StrCat(items.size() + 1)));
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
  if (!node_->IsScalar()) return Error("must be a single value");
  if (!utf8_range::IsStructurallyValid(node_->Scalar())) {
    return Error("is not UTF-8; save the file in that encoding");
  }
  out = node_->Scalar();
  return absl::OkStatus();
}

absl::Status ConfigNode::Read(bool& out) const {
  if (!present() || YAML::convert<bool>::decode(*node_, out)) {
    return absl::OkStatus();
  }
  return Error("must be true or false");
}

absl::Status ConfigNode::Read(int64_t& out, int64_t lowest,
                              int64_t highest) const {
  if (!present()) return absl::OkStatus();
  int64_t value = 0;
  if (!absl::SimpleAtoi(node_->Scalar(), &value) || value < lowest ||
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
  if (present()) out = file_.parent_path() / text;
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
  return PlanError(file_.string(), ":", line_, ": ",
                   path_.empty() ? "the file" : "`" + path_ + "`", " ",
                   problem);
}

}  // namespace insitu
