#include <functional>
#include <list>

#include "absl/log/log.h"
#include "absl/time/clock.h"
#include "common/base/errors.h"
#include "inference/inference.pb.h"
#include "server/coordinator/config.h"
#include "server/coordinator/detached/jobs_service.h"
#include "server/coordinator/dial_in_service.h"
#include "server/coordinator/membership.h"
#include "server/coordinator/pool/worker_pool.h"
#include "server/coordinator/relay_service.h"
#include "server/coordinator/service.h"
#include "server/coordinator/site_dialer.h"
#include "server/coordinator/status/status_views.h"
#include "server/coordinator/store/schema.h"
#include "server/daemon/daemon_main.h"

namespace insitu {
namespace {

constexpr absl::Duration kTimeToAbortWrites = absl::Seconds(1);
constexpr absl::Duration kAbortCheckInterval = absl::Milliseconds(10);

// A configuration without `state` may lie where nothing can be written.
absl::Status CheckDatabase(const Database& database,
                           const CoordinatorConfig& config) {
  absl::Status status = WithPrefix(database.status(), config.state.string());
  if (status.ok() || config.names_state) return status;
  LOG(WARNING) << status.message()
               << ". Jobs can be neither detached nor resumed; `state` names "
                  "another folder.";
  return absl::OkStatus();
}

void RecallMembers(MemberStore& store, Membership& membership) {
  std::vector<std::string> names;
  for (const auto& [name, unused] : membership.Snapshot()->sites) {
    names.push_back(name);
  }
  membership.Recall(store.Load(names),
                    std::bind_front(&MemberStore::Save, &store));
}

// The pool's workers can remove a write's hidden files only while linked.
void AbortWrites(OpenWrites& writes) {
  const absl::Time give_up = absl::Now() + kTimeToAbortWrites;
  writes.must_stop = true;
  while (writes.count > 0 && absl::Now() < give_up) {
    absl::SleepFor(kAbortCheckInterval);
  }
}

absl::Status RunCoordinator(const CoordinatorConfig& config,
                            DaemonHost& daemon) {
  RETURN_IF_ERROR(daemon.AnswerProbes());
  const Security& security = config.network.security;
  std::vector<std::string> dialled;
  dialled.reserve(config.dialled_sites.size());
  for (const auto& [name, unused] : config.dialled_sites)
    dialled.push_back(name);
  Database database = OpenCoordinatorDatabase(config.state);
  RETURN_IF_ERROR(CheckDatabase(database, config));
  MemberStore members(database);
  Membership membership(dialled, config.sites_dialling_in);
  RecallMembers(members, membership);
  PoolMembers pool_members;
  WorkGate work("the coordinator");

  DialInService dial_in(membership, pool_members, security);
  std::list<SiteDialer> dialers;
  std::map<std::string, RelayRoute*> routes;
  for (const std::string& name : config.sites_dialling_in)
    routes[name] = &dial_in;
  for (const auto& [name, address] : config.dialled_sites) {
    routes[name] = &dialers.emplace_back(membership, name, address, security);
  }
  // So that reflection can describe the relayed calls, to tools such as
  // grpcurl.
  google::protobuf::LinkMessageReflection<inference::ModelInferRequest>();
  const auto relay =
      NewRelayService(membership, work, security, std::move(routes));
  const auto pool = NewWorkerPool(pool_members);
  SpillFolder spill = {config.spill, ByteBudget(config.spill_bytes)};
  JobHost host({membership, *pool, work, database, members, config});
  Admission admission(work, security);
  const auto service =
      NewCoordinatorService(membership, *pool, host, admission, spill);
  const auto jobs = NewJobsService(host.detached(), admission);
  ASSIGN_OR_RETURN(
      RunningServer running,
      StartServer(
          {.listen = config.network.listen,
           .security = security,
           .access = {{"/insitu.v1.Coordinator/", {Role::kAnalyst}},
                      {"/insitu.v1.Coordinator/ListSites",
                       {Role::kAnalyst, Role::kAdmin}},
                      {"/insitu.v1.Jobs/", {Role::kAnalyst}},
                      {kWorkerMethods, {Role::kAnalyst, Role::kAdmin}},
                      {kInferenceMethods, {Role::kAnalyst, Role::kAdmin}},
                      {kLinkMethods, {Role::kSite}},
                      {"/insitu.v1.Link/Join", {Role::kPool}}},
           .services = {service.get(), jobs.get(), &dial_in},
           .generic_service = relay.get(),
           .lasting_calls =
               kMaxRelays + kMaxPoolWorkers +
               static_cast<int>(config.sites_dialling_in.size())}));
  for (SiteDialer& dialer : dialers) dialer.Start();
  daemon.Serve(running,
               {.drain = [&] { return work.Drain(); },
                .drain_limit = config.drain_limit,
                .last_step =
                    [&] {
                      host.Suspend();
                      AbortWrites(pool_members.writes());
                    }},
               StatusViews(membership, pool_members, host.runner().board()));
  return absl::OkStatus();
}

absl::StatusOr<ConfiguredDaemon> ConfigureCoordinator(const ConfigNode& root) {
  ASSIGN_OR_RETURN(const CoordinatorConfig config,
                   CoordinatorConfig::Read(root));
  return ConfiguredDaemon{config.network,
                          std::bind_front(RunCoordinator, config)};
}

}  // namespace
}  // namespace insitu

int main(int argc, char** argv) {
  return insitu::DaemonMain(
      {.name = "insitu-coordinator",
       .purpose = "Plans analysts' programs, runs them across the sites, and "
                  "combines what the sites release.",
       .kind = insitu::DaemonKind::kCoordinator,
       .configure = insitu::ConfigureCoordinator},
      argc, argv);
}
