#include <optional>

#include "common/base/errors.h"
#include "server/daemon/daemon_main.h"
#include "server/worker/config.h"
#include "server/worker/coordinator_dialer.h"
#include "server/worker/data_check.h"
#include "server/worker/inference/service.h"
#include "server/worker/link_service.h"
#include "server/worker/pool/pool_worker.h"
#include "server/worker/pool/portable_task.h"
#include "server/worker/services.h"
#include "server/worker/site.h"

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

absl::Status RunSite(const WorkerConfig& config, ServeUntilStopped serve) {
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
  serve(running, network,
        {.drain = [&] { return site.work().Drain(); },
         .drain_limit = config.drain_limit});
  return absl::OkStatus();
}

absl::Status RunPoolWorker(const WorkerConfig& config, const ConfigNode& block,
                           ServeUntilStopped serve) {
  ASSIGN_OR_RETURN(const PoolConfig settings, PoolConfig::Read(block));
  ASSIGN_OR_RETURN(const std::unique_ptr<PoolWorker> pool,
                   PoolWorker::Create(config, settings));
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
  serve(running, config.network,
        {.drain = drain, .drain_limit = config.drain_limit});
  return absl::OkStatus();
}

absl::Status RunWorker(const std::filesystem::path& file,
                       ServeUntilStopped serve) {
  ASSIGN_OR_RETURN(const WorkerConfig config, WorkerConfig::Load(file));
  return config.pool ? RunPoolWorker(config, *config.pool, serve)
                     : RunSite(config, serve);
}

}  // namespace
}  // namespace insitu

int main(int argc, char** argv) {
  if (argc > 1 && argv[1] == insitu::kDataCheckFlag) {
    return insitu::DataCheckMain({argv + 2, argv + argc});
  }
  return insitu::DaemonMain(
      "insitu-worker",
      "Computes beside a site's data, and releases only what the site's policy "
      "allows. Or works in the pool, on data that may move.",
      argc, argv, insitu::RunWorker,
      {.files = {{"--task", "Run this exported task once, and exit"},
                 {"--input", "The task's rows, as an Arrow IPC file"},
                 {"--output", "The Arrow IPC file to write its result to"}},
       .run = [](const std::vector<std::string>& files) {
         return insitu::RunPortableTask(files[0], files[1], files[2]);
       }});
}
