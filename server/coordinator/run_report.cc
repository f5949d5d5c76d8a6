#include "server/coordinator/run_report.h"

#include <algorithm>
#include <tuple>

namespace insitu {
namespace {

template <typename Entry>
Entry& InsertAt(ptrdiff_t position,
                google::protobuf::RepeatedPtrField<Entry>& entries) {
  Entry& added = *entries.Add();
  std::rotate(entries.pointer_begin() + position, entries.pointer_end() - 1,
              entries.pointer_end());
  return added;
}

template <typename Entry>
Entry& EntryNamed(const std::string& name,
                  google::protobuf::RepeatedPtrField<Entry>& entries) {
  const auto found = std::ranges::lower_bound(entries, name, {}, &Entry::name);
  if (found != entries.end() && found->name() == name) return *found;
  Entry& added = InsertAt(found - entries.begin(), entries);
  added.set_name(name);
  return added;
}

}  // namespace

v1::SiteReport& ReportOfSite(const std::string& name, v1::RunReport& report) {
  return EntryNamed(name, *report.mutable_sites());
}

v1::PoolWorkerReport& ReportOfPoolWorker(const std::string& name,
                                         v1::RunReport& report) {
  return EntryNamed(name, *report.mutable_pool());
}

void WarnOnce(const std::string& warning, v1::RunReport& report) {
  if (std::ranges::count(report.warnings(), warning) == 0) {
    report.add_warnings(warning);
  }
}

void AddGpuInstruction(const v1::GpuInstruction& ran, v1::RunReport& report) {
  constexpr int kMostInstructions = 1000;
  auto key_of = [](const v1::GpuInstruction& each) {
    return std::tuple<uint64_t, std::string_view, std::string_view>(
        each.id(), each.op(), each.line());
  };
  auto& listed = *report.mutable_gpu();
  const auto found = std::ranges::lower_bound(listed, key_of(ran), {}, key_of);
  if (found != listed.end() && key_of(*found) == key_of(ran)) {
    auto& workers = *found->mutable_workers();
    for (const std::string& worker : ran.workers()) {
      if (std::ranges::count(workers, worker) == 0) found->add_workers(worker);
    }
    std::ranges::sort(workers);
  } else if (listed.size() < kMostInstructions) {
    InsertAt(found - listed.begin(), listed) = ran;
  }
}

void AddTraffic(const v1::RunReport& part, v1::RunReport& total) {
  total.set_rounds(total.rounds() + part.rounds());
  if (part.secure_aggregation()) total.set_secure_aggregation(true);
  for (const v1::GpuInstruction& ran : part.gpu())
    AddGpuInstruction(ran, total);
  for (const v1::SiteReport& site : part.sites()) {
    v1::SiteReport& sum = ReportOfSite(site.name(), total);
    sum.set_bytes_released(sum.bytes_released() + site.bytes_released());
    sum.set_model_bytes_sent(sum.model_bytes_sent() + site.model_bytes_sent());
  }
  for (const v1::PoolWorkerReport& worker : part.pool()) {
    v1::PoolWorkerReport& sum = ReportOfPoolWorker(worker.name(), total);
    sum.set_partitions(sum.partitions() + worker.partitions());
    sum.set_stolen(sum.stolen() + worker.stolen());
    sum.set_recomputed(sum.recomputed() + worker.recomputed());
    sum.set_partition_bytes_sent(sum.partition_bytes_sent() +
                                 worker.partition_bytes_sent());
    sum.set_broadcast_bytes_sent(sum.broadcast_bytes_sent() +
                                 worker.broadcast_bytes_sent());
  }
}

void AddRows(const v1::RunReport& part, v1::RunReport& total) {
  total.set_total_rows(std::max(total.total_rows(), part.total_rows()));
  for (const v1::SiteReport& site : part.sites()) {
    v1::SiteReport& most = ReportOfSite(site.name(), total);
    most.set_rows(std::max(most.rows(), site.rows()));
  }
}

void ForgetRows(v1::RunReport& report) {
  report.clear_warnings();
  report.clear_total_rows();
  report.clear_manifest();
  for (v1::SiteReport& site : *report.mutable_sites()) site.clear_rows();
}

}  // namespace insitu
