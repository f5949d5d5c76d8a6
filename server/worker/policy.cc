#include "server/worker/policy.h"

#include <algorithm>

#include "common/base/errors.h"

namespace insitu {
namespace {

absl::Status AccessRefusal(std::string_view rule, std::string_view problem,
                           std::string_view remedy) {
  return WithDetail(
      absl::PermissionDeniedError(absl::StrCat(
          problem, " (", rule, "). ", remedy, ", or exclude the site.")),
      {.rule = std::string(rule)});
}

}  // namespace

absl::Status CheckAccess(const Policy& policy, std::string_view analyst,
                         absl::Time now) {
  if (policy.analysts && analyst.empty()) {
    return AccessRefusal("analysts",
                         "only named analysts are served, and the caller is "
                         "anonymous",
                         "Connect with a certificate");
  }
  if (policy.analysts && std::ranges::count(*policy.analysts, analyst) == 0) {
    return AccessRefusal(
        "analysts", absl::StrCat("`", analyst, "` is not an allowed analyst"),
        "Ask the site to add the name to `analysts`");
  }
  if (policy.expires &&
      absl::ToCivilDay(now, absl::UTCTimeZone()) > *policy.expires) {
    return AccessRefusal("expires",
                         absl::StrCat("the last day of use was ",
                                      absl::FormatCivilTime(*policy.expires)),
                         "Ask the site to extend it");
  }
  return absl::OkStatus();
}

v1::Policy PublishedPolicy(const Policy& policy) {
  v1::Policy shown;
  shown.set_mode(policy.ModeName());
  shown.set_min_rows(policy.min_rows);
  shown.set_min_cell(policy.min_cell);
  shown.mutable_allow()->Assign(policy.allow.begin(), policy.allow.end());
  shown.set_secure_aggregation(policy.secure_aggregation);
  if (policy.expires) shown.set_expires(absl::FormatCivilTime(*policy.expires));
  if (policy.analysts) {
    shown.set_restricted(true);
    shown.mutable_analysts()->Assign(policy.analysts->begin(),
                                     policy.analysts->end());
  }
  return shown;
}

}  // namespace insitu
