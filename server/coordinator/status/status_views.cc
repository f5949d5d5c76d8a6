#include "server/coordinator/status/status_views.h"

#include <optional>

#include "server/coordinator/status/status_json.h"
#include "status_page_files.h"

namespace insitu {
namespace {

void MeasureCoordinator(Cluster& cluster, PoolMembers& pool,
                        const JobBoard& board, Readings& readings) {
  const std::shared_ptr<const ClusterSnapshot> snapshot = cluster.Snapshot();
  for (const auto& [name, unused] : snapshot->sites) {
    readings.Gauge("insitu_site_online", "1 while the site is linked.",
                   cluster.LinkTo(name).ok() ? 1 : 0, {{"site", name}});
  }
  const PoolMemberList members = pool.List();
  double threads = 0;
  for (const auto& member : members) threads += member->threads();
  readings.Gauge("insitu_pool_workers", "Pool workers that are online.",
                 static_cast<double>(members.size()));
  readings.Gauge("insitu_pool_threads", "Their threads.", threads);
  double queued = 0;
  double running = 0;
  for (const auto& job : board.OpenJobs()) {
    ++(job->summary().state == "queued" ? queued : running);
  }
  readings.Gauge("insitu_jobs_queued", "Jobs that wait for a thread.", queued);
  readings.Gauge("insitu_jobs_running", "Jobs that run or are paused.",
                 running);
}

HttpAnswer JsonAnswer(const Json& value) {
  return {.body = JsonText(value), .type = "application/json"};
}

HttpAnswer AnswerAboutJob(const JobBoard& board,
                          std::map<std::string, std::string> query) {
  for (const JobBoard::Records& jobs : {board.OpenJobs(), board.EndedJobs()}) {
    for (const auto& job : jobs) {
      if (job->heading().id == query["id"] &&
          job->heading().analyst == query["analyst"]) {
        return JsonAnswer(JobJson(*job));
      }
    }
  }
  return {404, "There is no such job among the latest.\n"};
}

std::optional<HttpAnswer> StaticFile(std::string_view path) {
  for (const StatusPageFile& file : kStatusPageFiles) {
    if (path == file.path) {
      return HttpAnswer{.body = std::string(file.text), .type = file.type};
    }
  }
  return std::nullopt;
}

}  // namespace

DaemonViews StatusViews(Cluster& cluster, PoolMembers& pool,
                        const JobBoard& board) {
  auto measure = [&](Readings& readings) {
    MeasureCoordinator(cluster, pool, board, readings);
  };
  auto pages = [&](const HttpRequest& request) -> std::optional<HttpAnswer> {
    if (request.path == "/api/status") {
      return JsonAnswer(OverviewJson(cluster, pool, board));
    }
    if (request.path == "/api/job") return AnswerAboutJob(board, request.query);
    return StaticFile(request.path);
  };
  return {.measure = measure, .pages = pages};
}

}  // namespace insitu
