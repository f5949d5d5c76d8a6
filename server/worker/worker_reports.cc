#include "server/worker/worker_reports.h"

#include <string>

#include "absl/log/log.h"
#include "common/base/errors.h"
#include "server/daemon/log_fields.h"

namespace insitu {
namespace {

struct SiteMetrics {
  static const SiteMetrics& Get() {
    static const SiteMetrics metrics;
    return metrics;
  }

  // The rules are the site's own words, so they are few.
  void CountRefusal(const absl::Status& outcome) const {
    if (!absl::IsPermissionDenied(outcome)) return;
    const std::string rule = DetailOf(outcome).rule;
    refusals.Add({{"rule", rule.empty() ? "other" : rule}});
  }

  WorkMetric stages{"insitu_stage", "Stages"};
  CounterMetric calls{"insitu_calls_total", "Direct and relayed calls."};
  CounterMetric refusals{"insitu_refusals_total",
                         "Stages and calls that the policy refused."};
  CounterMetric released{"insitu_released_bytes_total",
                         "Bytes of the values that stages released."};
};

}  // namespace

void ReportStage(const absl::Status& outcome, absl::Duration time,
                 int64_t bytes_released) {
  const SiteMetrics& metrics = SiteMetrics::Get();
  metrics.stages.Add(outcome, time);
  metrics.released.Add({}, static_cast<double>(bytes_released));
  metrics.CountRefusal(outcome);
  const LogFields fields = {{"seconds", time},
                            {"bytes", bytes_released},
                            {"rule", DetailOf(outcome).rule},
                            {"error", std::string(outcome.message())}};
  LOG(INFO) << "stage " << OutcomeName(outcome);
}

void ReportCall(std::string_view method, const absl::Status& outcome) {
  const SiteMetrics& metrics = SiteMetrics::Get();
  metrics.calls.Add(
      {{"method", std::string(method)}, {"outcome", OutcomeName(outcome)}});
  metrics.CountRefusal(outcome);
}

void DeclareSiteMetrics() { SiteMetrics::Get().released.Add({}, 0); }

void MeasureLink(bool is_up, Readings& readings) {
  readings.Gauge("insitu_link_up", "1 while a coordinator is linked.",
                 is_up ? 1 : 0);
}

}  // namespace insitu
