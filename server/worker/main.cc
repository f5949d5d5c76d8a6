#include <unistd.h>

#include <cerrno>
#include <functional>
#include <optional>
#include <system_error>

#include "common/base/errors.h"
#include "server/daemon/daemon_main.h"
#include "server/daemon/unguessable_id.h"
#include "server/worker/config.h"
#include "server/worker/coordinator_dialer.h"
#include "server/worker/data_check.h"
#include "server/worker/inference/service.h"
#include "server/worker/link_service.h"
#include "server/worker/pool/pool_worker.h"
#include "server/worker/pool/portable_task.h"
#include "server/worker/services.h"
#include "server/worker/site.h"
#include "server/worker/worker_reports.h"

namespace insitu {
namespace {

// `link` is null for a pool worker, which takes no stage of a site.
absl::StatusOr<RunningServer> StartWorkerServer(const WorkerConfig& config,
                                                Site& site,
                                                grpc::Service& worker,
                                                grpc::Service& inference,
                                                grpc::Service* link) {
  ServerOptions options = {
      .listen = config.network.listen,
      .security = config.network.security,
      .access = {{kWorkerMethods, {Role::kAnalyst, Role::kAdmin}},
                 {kInferenceMethods, {Role::kAnalyst, Role::kAdmin}},
                 {kLinkMethods, {Role::kCoordinator}},
                 {"/insitu.v1.Link/Join", {}}},
      .services = {&worker, &inference},
      .on_refusal = [&site](std::string_view method, const Caller& caller,
                            const absl::Status& why) {
        site.audit().NoteRefusal(method, caller, why);
      }};
  if (link != nullptr) options.services.push_back(link);
  auto running = StartServer(options);
  RETURN_IF_ERROR(WithPrefix(running.status(), config.name));
  return running;
}

// A worker that listens can take calls without a link.
absl::Status CheckReachable(const WorkerConfig& config, bool is_linked) {
  if (is_linked || (config.network.listen && !config.pool)) {
    return absl::OkStatus();
  }
  return absl::UnavailableError("it has no link to the coordinator");
}

absl::Status RunSite(const WorkerConfig& config, DaemonHost& host) {
  DeclareSiteMetrics();
  RETURN_IF_ERROR(host.AnswerProbes());
  Site site(config);
  RETURN_IF_ERROR(site.OpenState());
  const NetworkConfig& network = config.network;
  RelayTarget relay(network.security);
  const auto worker = NewWorkerService(site);
  const auto link = NewWorkerLinkService(site, network.security, relay);
  const auto inference = NewInferenceService(site);
  ASSIGN_OR_RETURN(
      RunningServer running,
      StartWorkerServer(config, site, *worker, *inference, link.get()));
  relay.Attach(*running.server);
  std::optional<CoordinatorDialer> dialer;
  if (network.coordinator) {
    ASSIGN_OR_RETURN(std::string instance, UnguessableId());
    dialer.emplace(site, *network.coordinator, network.security, relay,
                   std::move(instance));
  }
  auto is_linked = [&] {
    return site.accepted_links() > 0 || (dialer && dialer->is_linked());
  };
  auto measure = [&](Readings& readings) {
    MeasureLink(is_linked(), readings);
    for (const auto& [name, readable] : site.datasets().LastKnownHealth()) {
      readings.Gauge("insitu_dataset_readable",
                     "1 if its file could be read when last used or listed.",
                     readable ? 1 : 0, {{"dataset", name}});
    }
  };
  host.Serve(
      running,
      {.drain = [&] { return site.work().Drain(); },
       .drain_limit = config.drain_limit},
      {.check_ready = [&] { return CheckReachable(config, is_linked()); },
       .measure = measure});
  return absl::OkStatus();
}

absl::Status RunPoolWorker(const WorkerConfig& config,
                           const PoolConfig& settings, DaemonHost& host) {
  ASSIGN_OR_RETURN(const std::unique_ptr<PoolWorker> pool,
                   PoolWorker::Create(config, settings));
  RETURN_IF_ERROR(host.AnswerProbes());
  // Only direct calls need a site, and with it a state folder.
  std::optional<Site> site;
  std::unique_ptr<grpc::Service> worker;
  std::unique_ptr<grpc::Service> inference;
  RunningServer running;
  if (config.network.listen) {
    RETURN_IF_ERROR(site.emplace(config).OpenState());
    worker = NewWorkerService(*site);
    inference = NewInferenceService(*site);
    ASSIGN_OR_RETURN(running, StartWorkerServer(config, *site, *worker,
                                                *inference, /*link=*/nullptr));
  }
  pool->Dial();
  auto drain = [&] {
    const bool has_no_calls = !site || site->work().Drain();
    return pool->Drain() && has_no_calls;
  };
  auto measure = [&](Readings& readings) {
    MeasureLink(pool->is_linked(), readings);
    pool->Measure(readings);
  };
  host.Serve(
      running, {.drain = drain, .drain_limit = config.drain_limit},
      {.check_ready = [&] { return CheckReachable(config, pool->is_linked()); },
       .measure = measure});
  return absl::OkStatus();
}

std::vector<std::string> MissingFiles(const ConfigNode& root,
                                      const WorkerConfig& config) {
  std::vector<std::string> doubts;
  for (const auto& [name, dataset] : config.datasets) {
    const std::string path = dataset.options.path;
    if (access(path.c_str(), R_OK) == 0) continue;
    const std::string cause = std::generic_category().message(errno);
    doubts.emplace_back(
        root["datasets"][name]
            .Error(absl::StrCat("cannot be served: ", path, ": ", cause))
            .message());
  }
  return doubts;
}

absl::StatusOr<ConfiguredDaemon> ConfigureWorker(const ConfigNode& root) {
  ASSIGN_OR_RETURN(const WorkerConfig config, WorkerConfig::Read(root));
  if (!config.pool) {
    return ConfiguredDaemon{config.network, std::bind_front(RunSite, config),
                            MissingFiles(root, config)};
  }
  ASSIGN_OR_RETURN(const PoolConfig pool, PoolConfig::Read(*config.pool));
  return ConfiguredDaemon{config.network,
                          std::bind_front(RunPoolWorker, config, pool)};
}

}  // namespace
}  // namespace insitu

int main(int argc, char** argv) {
  if (argc > 1 && argv[1] == insitu::kDataCheckFlag) {
    return insitu::DataCheckMain({argv + 2, argv + argc});
  }
  const insitu::Errand task = {
      .files = {{"--task", "Run this exported task once, and exit"},
                {"--input", "The task's rows, as an Arrow IPC file"},
                {"--output", "The Arrow IPC file to write its result to"}},
      .run = [](const std::vector<std::string>& files) {
        return insitu::RunPortableTask(files[0], files[1], files[2]);
      }};
  return insitu::DaemonMain(
      {.name = "insitu-worker",
       .purpose = "Computes beside a site's data, and releases only what the "
                  "site's policy allows. Or works in the pool, on data that "
                  "may move.",
       .kind = insitu::DaemonKind::kWorker,
       .configure = insitu::ConfigureWorker,
       .errand = task},
      argc, argv);
}
