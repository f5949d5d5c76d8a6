#include "common/config/config_layer.h"

#include <algorithm>
#include <fstream>
#include <ranges>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "yaml-cpp/eventhandler.h"
#include "yaml-cpp/yaml.h"

namespace insitu {
namespace {

constexpr size_t kMaxFileBytes = 16 << 20;
constexpr size_t kMaxOverrideDepth = 32;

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

// An address such as [::1]:7000 is not one.
bool IsListOrBlock(std::string_view value) {
  return (value.starts_with('[') && value.ends_with(']')) ||
         (value.starts_with('{') && value.ends_with('}'));
}

}  // namespace

absl::StatusOr<ConfigLayer> ConfigLayer::OfFile(
    const std::filesystem::path& file) {
  std::error_code ignored;
  std::ifstream input(file, std::ios::binary);
  if (!input || std::filesystem::is_directory(file, ignored)) {
    return PlanError("cannot read the configuration file ", file.string());
  }
  ConfigLayer layer = {.file = file};
  auto error = [&](int line, const auto&... problem) {
    layer.line = line;
    return PlanError(layer.Place(), ": the file ", problem...);
  };
  std::string text;
  for (char next = 0; text.size() <= kMaxFileBytes && input.get(next);)
    text += next;
  if (input.bad())
    return PlanError("cannot read the configuration file ", file.string());
  if (text.size() > kMaxFileBytes) {
    return error(1, "is longer than ", kMaxFileBytes >> 20, " MiB");
  }
  try {
    const YAML::Node document = YAML::Load(text);
    // A policy in a second document would silently not apply.
    const int second = LineOfSecondDocument(text);
    if (second != 0 || !document.IsMap()) {
      return error(std::max(second, 1),
                   "must be one YAML document of `key: value` lines");
    }
    layer.node = std::make_shared<const YAML::Node>(document);
  } catch (const YAML::Exception& fault) {
    return error(fault.mark.line + 1, "is not valid YAML (", fault.msg,
                 "). Tabs and no-break spaces are a common cause");
  }
  return layer;
}

absl::StatusOr<ConfigLayer> ConfigLayer::OfOverride(
    const ConfigOverride& setting) {
  auto error = [&](const auto&... problem) {
    return PlanError(setting.origin, ": `", absl::StrJoin(setting.keys, "."),
                     "` ", problem...);
  };
  if (setting.keys.empty() || setting.keys.size() > kMaxOverrideDepth ||
      std::ranges::count(setting.keys, "") > 0) {
    return error("is not a key");
  }
  // Files of variables and secrets often end in CRLF or a newline.
  const std::string value(absl::StripAsciiWhitespace(setting.value));
  // It is more likely a template's unset variable than a wish for the default.
  if (value.empty()) return error("is empty; give a value, or leave it out");
  YAML::Node node(value);
  try {
    if (IsListOrBlock(value)) {
      node.reset(YAML::Load(value));
      if (LineOfSecondDocument(value) != 0) {
        return error("must be one list or one block");
      }
    }
  } catch (const YAML::Exception& fault) {
    return error("is not valid YAML (", fault.msg, ")");
  }
  for (const std::string& key : std::views::reverse(setting.keys)) {
    YAML::Node block(YAML::NodeType::Map);
    block[key] = node;
    node.reset(block);
  }
  return ConfigLayer{.node = std::make_shared<const YAML::Node>(node),
                     .origin = setting.origin};
}

std::string ConfigLayer::Place() const {
  return file.empty() ? origin : absl::StrCat(file.string(), ":", line);
}

}  // namespace insitu
