#include <list>

#include "common/base/errors.h"
#include "server/coordinator/config.h"
#include "server/coordinator/membership.h"
#include "server/coordinator/service.h"
#include "server/coordinator/site_dialer.h"
#include "server/daemon/daemon_main.h"

namespace insitu {
namespace {

absl::Status RunCoordinator(const std::filesystem::path& file,
                            ServeUntilStopped serve) {
  ASSIGN_OR_RETURN(const CoordinatorConfig config,
                   CoordinatorConfig::Load(file));
  std::vector<std::string> names;
  names.reserve(config.sites.size());
  for (const auto& [name, address] : config.sites) names.push_back(name);
  Membership membership(names);
  const auto service =
      NewCoordinatorService(membership, config.site_wait, config.runtime);
  ASSIGN_OR_RETURN(
      RunningServer running,
      StartServer({.listen = config.network.listen,
                   .security = config.network.security,
                   .access = {{"/insitu.v1.Coordinator/", {Role::kAnalyst}},
                              {"/insitu.v1.Coordinator/ListSites",
                               {Role::kAnalyst, Role::kAdmin}}},
                   .services = {service.get()}}));
  std::list<SiteDialer> dialers;
  for (const auto& [name, address] : config.sites) {
    dialers.emplace_back(membership, name, address);
  }
  serve(running);
  return absl::OkStatus();
}

}  // namespace
}  // namespace insitu

int main(int argc, char** argv) {
  return insitu::DaemonMain("insitu-coordinator",
                            "Plans analysts' programs, runs them across the "
                            "sites, and combines what the sites release.",
                            argc, argv, insitu::RunCoordinator);
}
