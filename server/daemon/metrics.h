// The process's Prometheus metrics. docs/monitoring.md lists them.
#ifndef SERVER_DAEMON_METRICS_H_
#define SERVER_DAEMON_METRICS_H_

#include <map>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"

namespace prometheus {
class Counter;
class Histogram;
class Registry;
template <typename T>
class Family;
}  // namespace prometheus

namespace insitu {

// Each set of values is kept for ever, so none may be a peer's free choice.
using MetricLabels = std::map<std::string, std::string>;

// "succeeded", "refused", "cancelled" or "failed".
std::string OutcomeName(const absl::Status& status);

// These two add to a registry that lasts as long as the process. Thread-safe.
class CounterMetric {
 public:
  CounterMetric(const std::string& name, const std::string& help);
  void Add(const MetricLabels& labels, double amount = 1) const;

 private:
  prometheus::Family<prometheus::Counter>* family_;
};

// For "insitu_job": insitu_jobs_total by outcome, and the histogram
// insitu_job_duration_seconds.
class WorkMetric {
 public:
  // `things` starts the help, as "Jobs" does.
  WorkMetric(const std::string& name, const std::string& things);
  void Add(const absl::Status& outcome, absl::Duration time) const;

 private:
  CounterMetric ended_;
  prometheus::Histogram* seconds_;
};

// What is measured for one scrape.
class Readings {
 public:
  explicit Readings(prometheus::Registry& registry) : registry_(&registry) {}

  void Gauge(const std::string& name, const std::string& help, double value,
             const MetricLabels& labels = {});
  void Total(const std::string& name, const std::string& help, double value);

 private:
  prometheus::Registry* registry_;
};

// In Prometheus's text format: the process's, and what `measure` adds.
std::string MetricsText(absl::FunctionRef<void(Readings&)> measure);

}  // namespace insitu

#endif  // SERVER_DAEMON_METRICS_H_
