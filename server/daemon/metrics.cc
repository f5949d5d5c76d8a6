#include "server/daemon/metrics.h"

#include <sys/resource.h>
#include <unistd.h>

#include <cstdint>
#include <fstream>

#include "absl/base/no_destructor.h"
#include "prometheus/counter.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"
#include "prometheus/text_serializer.h"

namespace insitu {
namespace {

prometheus::Registry& ProcessRegistry() {
  static absl::NoDestructor<prometheus::Registry> registry;
  return *registry;
}

prometheus::Family<prometheus::Counter>& CountersIn(
    prometheus::Registry& registry, const std::string& name,
    const std::string& help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
}

void MeasureProcess(Readings& readings) {
  rusage usage = {};
  if (getrusage(RUSAGE_SELF, &usage) == 0) {
    readings.Total(
        "process_cpu_seconds_total", "User and system time.",
        absl::ToDoubleSeconds(absl::DurationFromTimeval(usage.ru_utime) +
                              absl::DurationFromTimeval(usage.ru_stime)));
  }
  int64_t pages = 0;
  int64_t resident_pages = 0;
  if (std::ifstream("/proc/self/statm") >> pages >> resident_pages) {
    readings.Gauge("process_resident_memory_bytes", "Resident memory.",
                   static_cast<double>(resident_pages * getpagesize()));
  }
}

}  // namespace

std::string OutcomeName(const absl::Status& status) {
  if (status.ok()) return "succeeded";
  if (absl::IsCancelled(status)) return "cancelled";
  return absl::IsPermissionDenied(status) ? "refused" : "failed";
}

CounterMetric::CounterMetric(const std::string& name, const std::string& help)
    : family_(&CountersIn(ProcessRegistry(), name, help)) {}

void CounterMetric::Add(const MetricLabels& labels, double amount) const {
  family_->Add(labels).Increment(amount);
}

WorkMetric::WorkMetric(const std::string& name, const std::string& things)
    : ended_(name + "s_total", things + " that have ended."),
      seconds_(&prometheus::BuildHistogram()
                    .Name(name + "_duration_seconds")
                    .Help(things + " by the time that they took.")
                    .Register(ProcessRegistry())
                    .Add({}, prometheus::Histogram::BucketBoundaries{
                                 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60,
                                 300, 1800})) {
  // A series that starts at 1 has no first increase.
  for (const char* outcome : {"succeeded", "refused", "cancelled", "failed"}) {
    ended_.Add({{"outcome", outcome}}, 0);
  }
}

void WorkMetric::Add(const absl::Status& outcome, absl::Duration time) const {
  ended_.Add({{"outcome", OutcomeName(outcome)}});
  seconds_->Observe(absl::ToDoubleSeconds(time));
}

void Readings::Gauge(const std::string& name, const std::string& help,
                     double value, const MetricLabels& labels) {
  prometheus::BuildGauge()
      .Name(name)
      .Help(help)
      .Register(*registry_)
      .Add(labels)
      .Set(value);
}

void Readings::Total(const std::string& name, const std::string& help,
                     double value) {
  CountersIn(*registry_, name, help).Add({}).Increment(value);
}

std::string MetricsText(absl::FunctionRef<void(Readings&)> measure) {
  prometheus::Registry now;
  Readings readings(now);
  MeasureProcess(readings);
  measure(readings);
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(now.Collect()) +
         serializer.Serialize(ProcessRegistry().Collect());
}

}  // namespace insitu
