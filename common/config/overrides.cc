#include "common/config/overrides.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "common/base/errors.h"

namespace insitu {
namespace {

// With one underscore, they would match the variables that Kubernetes sets for
// a service called insitu-coordinator.
constexpr std::string_view VariablePrefix(DaemonKind kind) {
  return kind == DaemonKind::kWorker ? "INSITU_WORKER__"
                                     : "INSITU_COORDINATOR__";
}

std::pair<std::string_view, std::string_view> SplitAtEquals(
    std::string_view text) {
  return absl::StrSplit(text, absl::MaxSplits('=', 1));
}

}  // namespace

absl::StatusOr<ConfigOverride> ConfigOverride::OfFlag(
    std::string_view setting) {
  const auto [path, value] = SplitAtEquals(setting);
  if (path.empty() || path.size() == setting.size()) {
    return PlanError("takes KEY=VALUE, as in policy.min_rows=20");
  }
  return ConfigOverride{"--set", absl::StrSplit(path, '.'), std::string(value)};
}

ConfigOverrides EnvironmentOverrides(DaemonKind kind) {
  const std::string_view prefix = VariablePrefix(kind);
  ConfigOverrides overrides;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const auto [name, value] = SplitAtEquals(*entry);
    if (!name.starts_with(prefix)) continue;
    const std::string path = absl::AsciiStrToLower(name.substr(prefix.size()));
    overrides.push_back(
        {std::string(name), absl::StrSplit(path, "__"), std::string(value)});
  }
  std::ranges::sort(overrides, {}, &ConfigOverride::keys);
  return overrides;
}

bool IsOverrideVariable(std::string_view entry) {
  return entry.starts_with(VariablePrefix(DaemonKind::kWorker)) ||
         entry.starts_with(VariablePrefix(DaemonKind::kCoordinator));
}

}  // namespace insitu
