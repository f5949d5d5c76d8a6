#ifndef SERVER_WORKER_POLICY_H_
#define SERVER_WORKER_POLICY_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/ops/op_def.h"

namespace insitu {

inline constexpr std::array<std::string_view, 4> kPermissions = {
    kExtremesPermission, "quantiles", "event_times", kModelsPermission};

// What may leave a site from one dataset. docs/policy.md has the rules.
struct Policy {
  enum class Mode : uint8_t { kAggregate, kPublic };

  Mode mode = Mode::kAggregate;
  int64_t min_rows = 10;
  int64_t min_cell = 3;
  std::vector<std::string> allow;  // Some of kPermissions.
  bool secure_aggregation = false;
  // Who may use the dataset; anyone if absent.
  std::optional<std::vector<std::string>> analysts;

  std::string_view ModeName() const {
    return mode == Mode::kPublic ? "public" : "aggregate";
  }
};

}  // namespace insitu

#endif  // SERVER_WORKER_POLICY_H_
