#ifndef SERVER_WORKER_POLICY_H_
#define SERVER_WORKER_POLICY_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/civil_time.h"
#include "absl/time/time.h"
#include "common/ops/op_def.h"
#include "insitu/v1/dataset.pb.h"

namespace insitu {

inline constexpr std::array<std::string_view, 4> kPermissions = {
    kExtremesPermission, "quantiles", "event_times", kModelsPermission};

// What may leave a site from one dataset. docs/policy.md has the rules.
struct Policy {
  enum class Mode : uint8_t { kAggregate, kPublic, kApproved };
  static constexpr std::array<std::string_view, 3> kModeNames = {
      "aggregate", "public", "approved"};

  Mode mode = Mode::kAggregate;
  int64_t min_rows = 10;
  int64_t min_cell = 3;
  std::vector<std::string> allow;  // Some of kPermissions.
  bool secure_aggregation = false;
  // Who may use the dataset; anyone if absent.
  std::optional<std::vector<std::string>> analysts;
  // The last day of use, in UTC.
  std::optional<absl::CivilDay> expires;
  std::vector<std::string> hidden_columns;

  std::string_view ModeName() const {
    return kModeNames[static_cast<int>(mode)];
  }
};

// The rules `analysts` and `expires`, which hold in every mode. An anonymous
// caller's name is empty, and is on no list.
absl::Status CheckAccess(const Policy& policy, std::string_view analyst,
                         absl::Time now);

// What the site publishes: all analysts' names, and no hidden column's.
v1::Policy PublishedPolicy(const Policy& policy);

}  // namespace insitu

#endif  // SERVER_WORKER_POLICY_H_
