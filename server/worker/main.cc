#include "common/base/errors.h"
#include "server/daemon/daemon_main.h"
#include "server/worker/config.h"
#include "server/worker/inference/service.h"
#include "server/worker/services.h"
#include "server/worker/site.h"

namespace insitu {
namespace {

absl::Status RunWorker(const std::filesystem::path& file,
                       ServeUntilStopped serve) {
  ASSIGN_OR_RETURN(const WorkerConfig config, WorkerConfig::Load(file));
  Site site(config);
  RETURN_IF_ERROR(site.OpenState());
  const auto worker = NewWorkerService(site);
  const auto link = NewLinkService(site);
  const auto inference = NewInferenceService(site);
  auto running = StartServer(
      {.listen = config.network.listen,
       .security = config.network.security,
       .access = {{"/insitu.v1.Worker/", {Role::kAnalyst, Role::kAdmin}},
                  {"/inference.GRPCInferenceService/",
                   {Role::kAnalyst, Role::kAdmin}},
                  {"/insitu.v1.Link/", {Role::kCoordinator}}},
       .services = {worker.get(), link.get(), inference.get()}});
  RETURN_IF_ERROR(WithPrefix(running.status(), config.name));
  serve(*running);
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
