#include "tests/server/coordinator/faulty_network.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "gtest/gtest.h"
#include "server/worker/link_server.h"
#include "tests/support/stepped_transport.h"

namespace insitu {
namespace {

constexpr int kTriesOfARound = 5;
constexpr size_t kRepliesKept = 3;
// The job may date an outage from before a stall of its own thread.
constexpr absl::Duration kExcusingOutage = absl::Milliseconds(1500);

Strings NamesOf(const FaultyNetwork::Sites& sites) {
  Strings names;
  for (const auto& [name, unused] : sites) names.push_back(name);
  return names;
}

}  // namespace

void RestartableSite::Restart() {
  site_.reset();
  site_ = std::make_unique<Site>(config_);
  EXPECT_TRUE(site_->OpenState().ok());
}

// Both ends of one link, each served by the daemon's own code. As a SiteLink it
// is the real one, but returns only once the message is on the wire.
class FaultyNetwork::Connection
    : public SiteLink,
      public std::enable_shared_from_this<Connection> {
 public:
  Connection(FaultyNetwork& network, Member& member)
      : member(member),
        network_(network),
        site_thread_([this, &site = member.process->site()] {
          ServeLink(site, at_site).IgnoreError();
        }),
        coordinator_thread_([this, name = member.process->site().name()] {
          network_.membership_.ServeLink(
              name, at_coordinator, [](absl::Status ended) { return ended; });
        }) {}

  void RunStage(Envelope request, absl::Time deadline, Reply reply) override {
    real->RunStage(std::move(request), deadline, std::move(reply));
    PassOn();
  }
  void EndJob(const std::string& session, uint64_t job) override {
    real->EndJob(session, job);
    PassOn();
  }

  bool is_broken() const { return !site_thread_.joinable(); }
  void EndAtSite() {
    at_site.Abort();
    site_thread_ = {};
  }
  void EndAtCoordinator() {
    at_coordinator.Abort();
    coordinator_thread_ = {};
  }

  Member& member;
  SteppedTransport at_site;
  SteppedTransport at_coordinator;
  std::shared_ptr<SiteLink> real;
  std::set<uint64_t> ended_jobs;  // As far as the site has heard.
  std::set<std::pair<uint64_t, uint64_t>> answered_epochs;  // With their jobs.
  std::map<To, uint64_t> newest_arrived;

 private:
  void PassOn() {
    if (const auto message = at_coordinator.Take()) {
      network_.Send(shared_from_this(), To::kSite, *message);
    }
  }

  FaultyNetwork& network_;
  std::jthread site_thread_;
  std::jthread coordinator_thread_;
};

FaultyNetwork::FaultyNetwork(Sites& sites,
                             const std::set<std::string>& troubled,
                             uint64_t seed)
    : membership_(NamesOf(sites)), random_(seed), is_calm_(troubled.empty()) {
  for (auto& [name, process] : sites) {
    Member& member = members_[name];
    member.process = &process;
    member.is_troubled = troubled.contains(name);
    const bool starts_late = member.is_troubled && Chance(10);
    After(starts_late ? RandomOutage() : absl::ZeroDuration(),
          [this, &member] { Connect(member); });
  }
}

FaultyNetwork::~FaultyNetwork() {
  for (auto& [name, member] : members_) {
    if (member.connection == nullptr) continue;
    member.connection->EndAtSite();
    member.connection->EndAtCoordinator();
  }
}

void FaultyNetwork::PlanRestart(const std::string& site, absl::Duration after,
                                absl::Duration outage) {
  After(after, [this, &member = members_.at(site), outage] {
    Break(member, /*restarts=*/true, outage);
  });
}

bool FaultyNetwork::IsExcused(const std::string& site) const {
  const Member& member = members_.at(site);
  return member.is_excused || member.ended_links >= kTriesOfARound;
}

std::shared_ptr<const ClusterSnapshot> FaultyNetwork::Snapshot() {
  return membership_.Snapshot();
}

absl::StatusOr<std::shared_ptr<SiteLink>> FaultyNetwork::LinkTo(
    const std::string& site) {
  // The world does not stand still between two of the job's looks at it.
  if (!is_calm_ && Chance(4)) Sleep(UpTo(150));
  Member& member = members_.at(site);
  member.is_excused |=
      now_ - member.offline_since.value_or(now_) >= kExcusingOutage;
  absl::StatusOr<std::shared_ptr<SiteLink>> link = membership_.LinkTo(site);
  if (!link.ok()) return link;
  member.offline_since.reset();
  member.connection->real = *std::move(link);
  return member.connection;
}

void FaultyNetwork::Refresh(absl::Span<const std::string>, absl::Time) {
  ADD_FAILURE() << "no file has a fault, so no site should be asked to look";
}

void FaultyNetwork::SleepUntil(absl::Time time) {
  while (RunNextEvent(time)) {
  }
}

bool FaultyNetwork::AwaitWithDeadline(absl::Mutex* mutex,
                                      const absl::Condition& condition,
                                      absl::Time deadline) {
  for (bool has_time = true; has_time && !condition.Eval();) {
    mutex->unlock();
    has_time = RunNextEvent(deadline);
    mutex->lock();
  }
  return condition.Eval();
}

absl::Duration FaultyNetwork::UpTo(int milliseconds) {
  return absl::Microseconds(random_() % (milliseconds * uint64_t{1000}));
}

absl::Duration FaultyNetwork::RandomOutage() {
  if (Chance(5)) return 2 * kSiteWait;
  return UpTo(Chance(50) ? 20 : 1000);
}

void FaultyNetwork::After(absl::Duration delay, std::function<void()> event) {
  events_.emplace(now_ + delay, std::move(event));
}

bool FaultyNetwork::RunNextEvent(absl::Time deadline) {
  if (events_.empty() || events_.begin()->first > deadline) {
    now_ = std::max(now_, deadline);
    return false;
  }
  const auto event = events_.extract(events_.begin());
  now_ = event.key();
  event.mapped()();
  return true;
}

void FaultyNetwork::Connect(Member& member) {
  member.connection = std::make_shared<Connection>(*this, member);
  if (auto registration = member.connection->at_site.Take()) {
    member.connection->at_coordinator.Give(*std::move(registration));
  }
}

void FaultyNetwork::Break(Member& member, bool restarts,
                          absl::Duration outage) {
  if (member.connection == nullptr || member.connection->is_broken()) return;
  ++faults_[restarts ? "restart" : "cut"];
  member.connection->EndAtSite();
  if (restarts) member.process->Restart();
  // Until it notices, the coordinator sends into the void.
  After(UpTo(30), [this, &member, outage] {
    member.connection->EndAtCoordinator();
    ++member.ended_links;
    member.offline_since = member.offline_since.value_or(now_);
    After(outage, [this, &member] { Connect(member); });
  });
}

void FaultyNetwork::Send(const std::shared_ptr<Connection>& connection, To to,
                         const v1::LinkMessage& message) {
  Member& member = connection->member;
  // An answer to an earlier try, step or job, perhaps from an earlier link.
  if (!is_calm_ && message.has_run_stage() && !member.last_replies.empty() &&
      Chance(30)) {
    ++faults_["stale"];
    Carry(connection, To::kCoordinator,
          member.last_replies[random_() % member.last_replies.size()], UpTo(5));
  }
  absl::Duration delay = UpTo(10);
  if (!member.is_troubled) {
    Carry(connection, to, message, delay);
    return;
  }
  if (Chance(8)) {
    After(UpTo(100), [this, &member] {
      const bool restarts = Chance(50);
      Break(member, restarts, RandomOutage());
    });
  }
  if (Chance(3)) {
    ++faults_["lost"];
    if (Chance(15)) {
      member.is_excused = true;
      return;
    }
    // As when a keepalive ping goes unanswered.
    After(UpTo(3000), [this, connection, &member] {
      if (member.connection == connection) Break(member, false, UpTo(100));
    });
    return;
  }
  if (Chance(5)) {
    ++faults_["late"];
    delay += UpTo(3000);
  }
  Carry(connection, to, message, delay);
  if (Chance(6)) {
    ++faults_["repeated"];
    Carry(connection, to, message, UpTo(100));
  }
}

void FaultyNetwork::Carry(const std::shared_ptr<Connection>& connection, To to,
                          const v1::LinkMessage& message,
                          absl::Duration delay) {
  After(delay, [this, connection, to, message, number = ++messages_] {
    uint64_t& newest = connection->newest_arrived[to];
    if (number < newest && !connection->is_broken()) ++faults_["reordered"];
    newest = std::max(newest, number);
    if (to == To::kSite) {
      GiveToSite(connection, message);
    } else {
      connection->at_coordinator.Give(message);
    }
  });
}

void FaultyNetwork::GiveToSite(const std::shared_ptr<Connection>& connection,
                               const v1::LinkMessage& message) {
  connection->at_site.Give(message);
  if (message.has_end_job()) {
    connection->ended_jobs.insert(message.end_job().job());
  }
  if (!message.has_run_stage() ||
      connection->ended_jobs.contains(message.run_stage().key().job())) {
    return;
  }
  Member& member = connection->member;
  while (const auto answer = connection->at_site.Take()) {
    Send(connection, To::kCoordinator, *answer);
    if (!answer->has_stage_result()) continue;
    const v1::StageResult& result = answer->stage_result();
    aborts_ +=
        result.error().code() == static_cast<int>(absl::StatusCode::kAborted);
    const bool is_repeat =
        !connection->answered_epochs
             .emplace(result.key().job(), result.key().epoch())
             .second;
    member.is_excused |= is_repeat && result.has_error();
    member.last_replies.push_back(*answer);
    if (member.last_replies.size() > kRepliesKept) {
      member.last_replies.pop_front();
    }
    return;
  }
}

}  // namespace insitu
