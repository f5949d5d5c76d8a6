#include "server/coordinator/status/status_json.h"

#include <algorithm>
#include <functional>
#include <ranges>

namespace insitu {
namespace {

constexpr size_t kMaxListedOpenJobs = 200;
constexpr int kMaxListedColumns = 50;

double UnixMs(absl::Time time) {
  return absl::ToDoubleMilliseconds(time - absl::UnixEpoch());
}

Json UnixMs(const std::optional<absl::Time>& time) {
  return time ? Json(UnixMs(*time)) : Json();
}

template <typename Items, typename Convert>
Json JsonList(Items&& items, Convert convert) {
  Json list = Json::array();
  for (const auto& item : std::forward<Items>(items)) {
    list.push_back(convert(item));
  }
  return list;
}

Json DatasetJson(const v1::Dataset& dataset) {
  const v1::Policy& policy = dataset.policy();
  return {{"name", dataset.name()},
          {"problem", dataset.problem()},
          {"column_count", dataset.columns_size()},
          {"columns",
           JsonList(dataset.columns() | std::views::take(kMaxListedColumns),
                    [](const auto& column) { return column.name(); })},
          {"policy",
           {{"mode", policy.mode()},
            {"min_rows", policy.min_rows()},
            {"min_cell", policy.min_cell()},
            {"allow", JsonList(policy.allow(), std::identity())},
            {"secure_aggregation", policy.secure_aggregation()},
            {"expires", policy.expires()},
            {"restricted", policy.restricted()}}}};
}

Json SitesJson(Cluster& cluster) {
  const std::shared_ptr<const ClusterSnapshot> snapshot = cluster.Snapshot();
  return JsonList(snapshot->sites, [&](const auto& entry) -> Json {
    const auto& [name, site] = entry;
    const absl::Status link = cluster.LinkTo(name).status();
    return {{"name", name},
            {"online", link.ok()},
            {"problem", link.message()},
            {"dials_in", site.dials_in},
            {"version", site.software_version},
            {"datasets",
             JsonList(site.datasets | std::views::values, DatasetJson)}};
  });
}

Json PoolWorkerJson(const std::shared_ptr<PoolMember>& member) {
  const v1::PoolWorker worker = member->Describe();
  return {{"name", worker.name()},
          {"threads", worker.threads()},
          {"draining", worker.draining()},
          {"private", member->is_private()},
          {"memory_bytes", worker.memory_bytes()},
          {"spilled_bytes", worker.spilled_bytes()}};
}

Json JobSummaryJson(const JobRecord& job) {
  const JobRecord::Heading& heading = job.heading();
  const JobRecord::Summary summary = job.summary();
  return {{"id", heading.id},
          {"analyst", heading.analyst},
          {"procedure", heading.procedure},
          {"line", heading.line},
          {"detached", heading.is_detached},
          {"submitted", UnixMs(heading.submitted)},
          {"ended", UnixMs(summary.ended)},
          {"state", summary.state},
          {"step", summary.progress.step()},
          {"done", summary.progress.done()},
          {"most", summary.progress.most()},
          {"error", summary.error}};
}

Json RefusalJson(const JobBoard::Refusal& refusal) {
  return {
      {"time", UnixMs(refusal.what.time)}, {"job", refusal.job},
      {"analyst", refusal.analyst},        {"site", refusal.what.site},
      {"rule", refusal.what.rule},         {"message", refusal.what.message}};
}

Json ModelJson(const JobBoard::LoadedModel& model) {
  return {{"sha256", model.sha256},         {"analyst", model.analyst},
          {"bytes", model.bytes},           {"producer", model.producer},
          {"inputs", model.inputs},         {"outputs", model.outputs},
          {"loaded", UnixMs(model.loaded)}, {"jobs", model.jobs}};
}

Json SpanJson(const JobRecord::Span& span) {
  return {{"kind", span.kind},
          {"place", span.place},
          {"step", span.step},
          {"start", UnixMs(span.start)},
          {"end", UnixMs(span.end)}};
}

Json PlanJson(const KeptPlan& plan) {
  return {{"step", plan.step()},
          {"text", plan.Text()},
          {"source",
           JsonList(plan.SourceLines(), [](const v1::StackFrame& line) -> Json {
             return {{"file", line.file()},
                     {"line", line.line()},
                     {"code", line.code()}};
           })}};
}

}  // namespace

Json OverviewJson(Cluster& cluster, PoolMembers& pool, const JobBoard& board) {
  JobBoard::Records jobs = board.OpenJobs();
  const size_t open_jobs = jobs.size();
  // The oldest are those that run.
  std::ranges::sort(jobs, {},
                    [](const auto& job) { return job->heading().submitted; });
  jobs.resize(std::min(open_jobs, kMaxListedOpenJobs));
  for (auto& ended : board.EndedJobs()) {
    // It may have ended between the two looks.
    if (std::ranges::count(jobs, ended) == 0) jobs.push_back(std::move(ended));
  }
  return {
      {"version", INSITU_VERSION},
      {"now", UnixMs(absl::Now())},
      {"sites", SitesJson(cluster)},
      {"pool", JsonList(pool.List(), PoolWorkerJson)},
      {"models", JsonList(board.Models(), ModelJson)},
      {"open_jobs", open_jobs},
      {"jobs",
       JsonList(jobs, [](const auto& job) { return JobSummaryJson(*job); })},
      {"refusals", JsonList(board.Refusals(), RefusalJson)}};
}

Json JobJson(const JobRecord& job) {
  Json json = JobSummaryJson(job);
  const JobRecord::Details details = job.details();
  json["now"] = UnixMs(absl::Now());
  json["spans"] = JsonList(details.spans, SpanJson);
  json["earlier_spans"] = details.earlier_spans;
  json["plans"] = JsonList(details.plans, PlanJson);
  json["has_more_plans"] = details.has_more_plans;
  json["released"] = JsonList(details.bytes_released, [](const auto& site) {
    return Json{{"site", site.first}, {"bytes", site.second}};
  });
  return json;
}

}  // namespace insitu
