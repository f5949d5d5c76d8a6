// Settings from the environment and from flags, which rank above a file's.
#ifndef COMMON_CONFIG_OVERRIDES_H_
#define COMMON_CONFIG_OVERRIDES_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace insitu {

enum class DaemonKind : uint8_t { kWorker, kCoordinator };

struct ConfigOverride {
  // Takes "policy.min_rows=20". An error does not quote the value.
  static absl::StatusOr<ConfigOverride> OfFlag(std::string_view setting);

  std::string origin;  // For errors: the variable's name, or "--set".
  std::vector<std::string> keys;
  // YAML if it is in brackets or braces, and otherwise plain text.
  std::string value;
};
using ConfigOverrides = std::vector<ConfigOverride>;  // In rising order.

// From variables such as INSITU_WORKER__POLICY__MIN_ROWS, a block's before
// those of its keys.
ConfigOverrides EnvironmentOverrides(DaemonKind kind);

// Whether an entry of `environ` is such a variable, for either daemon.
bool IsOverrideVariable(std::string_view entry);

}  // namespace insitu

#endif  // COMMON_CONFIG_OVERRIDES_H_
