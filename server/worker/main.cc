#include <optional>

#include "common/base/errors.h"
#include "server/daemon/daemon_main.h"
#include "server/worker/config.h"
#include "server/worker/coordinator_dialer.h"
#include "server/worker/inference/service.h"
#include "server/worker/link_service.h"
#include "server/worker/services.h"
#include "server/worker/site.h"

namespace insitu {
namespace {

absl::Status RunWorker(const std::filesystem::path& file,
                       ServeUntilStopped serve) {
  ASSIGN_OR_RETURN(const WorkerConfig config, WorkerConfig::Load(file));
  Site site(config);
  RETURN_IF_ERROR(site.OpenState());
  const NetworkConfig& network = config.network;
  RelayTarget relay(network.security);
  const auto worker = NewWorkerService(site);
  const auto link = NewWorkerLinkService(site, network.security, relay);
  const auto inference = NewInferenceService(site);
  auto running = StartServer(
      {.listen = network.listen,
       .security = network.security,
       .access = {{kWorkerMethods, {Role::kAnalyst, Role::kAdmin}},
                  {kInferenceMethods, {Role::kAnalyst, Role::kAdmin}},
                  {kLinkMethods, {Role::kCoordinator}}},
       .services = {worker.get(), link.get(), inference.get()},
       .on_refusal = [&](std::string_view method, const Caller& caller,
                         const absl::Status& why) {
         site.audit().NoteRefusal(method, caller, why);
       }});
  RETURN_IF_ERROR(WithPrefix(running.status(), config.name));
  relay.Attach(*running->server);
  std::optional<CoordinatorDialer> dialer;
  if (network.coordinator) {
    ASSIGN_OR_RETURN(std::string instance, UnguessableId());
    dialer.emplace(site, *network.coordinator, network.security, relay,
                   std::move(instance));
  }
  serve(*running, network);
  return absl::OkStatus();
}

}  // namespace
}  // namespace insitu

int main(int argc, char** argv) {
  return insitu::DaemonMain("insitu-worker",
                            "Computes beside a site's data, and releases only "
                            "what the site's policy allows.",
                            argc, argv, insitu::RunWorker);
}
