#include "server/coordinator/membership.h"

#include <algorithm>
#include <utility>

#include "absl/log/log.h"
#include "common/base/errors.h"
#include "common/net/endpoints.h"
#include "server/daemon/log_text.h"

namespace insitu {
namespace {

void DescribeSite(const v1::Registration& registration,
                  ClusterSnapshot::Site& site) {
  site.key_share = registration.key_share();
  site.software_version = registration.software_version();
  site.datasets.clear();
  for (const v1::Dataset& dataset : registration.datasets()) {
    site.datasets[dataset.name()] = dataset;
  }
}

}  // namespace

absl::Status CheckRegistration(const std::string& site,
                               const v1::Registration& registration) {
  if (registration.protocol_version() != kProtocolVersion) {
    return PlanError("the worker speaks protocol version ",
                     registration.protocol_version(), ", not ",
                     kProtocolVersion);
  }
  // Or one site's rows could be counted twice, under two names.
  if (registration.name() != site) {
    return PlanError("the worker that should be `", site, "` is called `",
                     registration.name(), "`");
  }
  return absl::OkStatus();
}

Membership::Membership(absl::Span<const std::string> dialled,
                       absl::Span<const std::string> dialling_in) {
  auto snapshot = std::make_shared<ClusterSnapshot>();
  for (const std::string& site : dialled) {
    members_[site];
    snapshot->sites[site];
  }
  for (const std::string& site : dialling_in) {
    members_[site].problem = "it has not dialled in yet";
    snapshot->sites[site].dials_in = true;
  }
  snapshot_ = std::move(snapshot);
}

void Membership::Recall(absl::Span<const v1::Registration> earlier,
                        std::function<void(const v1::Registration&)> remember) {
  remember_ = std::move(remember);
  absl::MutexLock lock(mutex_);
  auto snapshot = std::make_shared<ClusterSnapshot>(*snapshot_);
  for (const v1::Registration& registration : earlier) {
    DescribeSite(registration, snapshot->sites.at(registration.name()));
  }
  snapshot_ = std::move(snapshot);
}

absl::Status Membership::Register(const std::string& site,
                                  const std::shared_ptr<WorkerLink>& link,
                                  const v1::Registration& registration) {
  RETURN_IF_ERROR(CheckRegistration(site, registration));
  v1::Registration content = registration;
  content.clear_refresh();
  std::string serialised = content.SerializeAsString();
  if (remember_) remember_(registration);

  absl::MutexLock lock(mutex_);
  Member& member = members_.at(site);
  if (member.link == nullptr) LOG(INFO) << site << " is online";
  member.link = link;
  member.problem.clear();
  member.logged.Forget();
  member.last_refresh = std::max(member.last_refresh, registration.refresh());
  if (serialised == member.last_registration) return absl::OkStatus();
  member.last_registration = std::move(serialised);
  auto snapshot = std::make_shared<ClusterSnapshot>(*snapshot_);
  ++snapshot->generation;
  DescribeSite(registration, snapshot->sites[site]);
  snapshot->sites[site].registered = true;
  snapshot_ = std::move(snapshot);
  return absl::OkStatus();
}

bool Membership::ServeLink(
    const std::string& site, LinkTransport& transport,
    absl::FunctionRef<absl::Status(absl::Status)> diagnose) {
  const auto link = std::make_shared<WorkerLink>(transport);
  const absl::Status reason =
      diagnose(link->Serve([&](const v1::Registration& registration) {
        return Register(site, link, registration);
      }));
  absl::MutexLock lock(mutex_);
  Member& member = members_.at(site);
  const bool was_online = std::exchange(member.link, nullptr) != nullptr;
  SetProblem(site, member, reason.message());
  return was_online;
}

void Membership::NoteProblem(const std::string& site,
                             std::string_view problem) {
  absl::MutexLock lock(mutex_);
  Member& member = members_.at(site);
  if (member.link == nullptr) SetProblem(site, member, problem);
}

void Membership::SetProblem(const std::string& site, Member& member,
                            std::string_view problem) {
  // It may quote the peer, and goes to clients as UTF-8 of a bounded length.
  member.problem = ToGrpc(absl::UnavailableError(problem)).error_message();
  if (member.logged.IsNew(problem)) {
    LOG(WARNING) << site << " is offline: " << ForLog(problem);
  }
}

std::shared_ptr<const ClusterSnapshot> Membership::Snapshot() {
  absl::MutexLock lock(mutex_);
  return snapshot_;
}

absl::StatusOr<std::shared_ptr<SiteLink>> Membership::LinkTo(
    const std::string& site) {
  return WorkerLinkTo(site);
}

absl::StatusOr<std::shared_ptr<WorkerLink>> Membership::WorkerLinkTo(
    const std::string& site) {
  absl::MutexLock lock(mutex_);
  const Member& member = members_.at(site);
  if (member.link == nullptr) return absl::UnavailableError(member.problem);
  return member.link;
}

void Membership::Refresh(absl::Span<const std::string> sites,
                         absl::Time deadline) {
  std::vector<std::pair<const Member*, std::shared_ptr<WorkerLink>>> asked;
  uint64_t id = 0;
  {
    absl::MutexLock lock(mutex_);
    id = ++last_refresh_;
    for (const std::string& site : sites) {
      const Member& member = members_.at(site);
      if (member.link != nullptr) asked.emplace_back(&member, member.link);
    }
  }
  std::erase_if(asked, [&](const auto& entry) {
    return !entry.second->RequestRefresh(id);
  });
  auto all_answered = [&] {
    return std::ranges::all_of(asked, [&](const auto& entry) {
      const auto& [member, link] = entry;
      return member->link != link || member->last_refresh >= id;
    });
  };
  absl::MutexLock lock(mutex_);
  mutex_.AwaitWithDeadline(absl::Condition(&all_answered), deadline);
}

}  // namespace insitu
