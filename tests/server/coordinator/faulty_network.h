#ifndef TESTS_SERVER_COORDINATOR_FAULTY_NETWORK_H_
#define TESTS_SERVER_COORDINATOR_FAULTY_NETWORK_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <utility>

#include "absl/time/clock_interface.h"
#include "server/coordinator/membership.h"
#include "server/worker/site.h"

namespace insitu {

// A site that can lose all that it has in memory.
class RestartableSite {
 public:
  explicit RestartableSite(WorkerConfig config) : config_(std::move(config)) {
    Restart();
  }

  void Restart();
  Site& site() { return *site_; }

 private:
  const WorkerConfig config_;
  std::unique_ptr<Site> site_;
};

// Joins a real Membership to real sites, in simulated time. Time passes and
// messages move only inside the calls of the job's thread, one event at a time,
// so a seed decides all that happens. For that one thread.
class FaultyNetwork : public Cluster, public absl::Clock {
 public:
  using Sites = std::map<std::string, RestartableSite>;
  using Counts = std::map<std::string, int>;

  static constexpr absl::Duration kSiteWait = absl::Seconds(2);

  // Random faults strike the `troubled` sites alone.
  FaultyNetwork(Sites& sites, const std::set<std::string>& troubled,
                uint64_t seed);
  ~FaultyNetwork() override;

  // Restarts the site `after` from now. It stays away for `outage`.
  void PlanRestart(const std::string& site, absl::Duration after,
                   absl::Duration outage);

  // How often each kind of fault has struck.
  const Counts& faults() const { return faults_; }
  // Whether the site has met a fault that a job need not survive: a long
  // outage, five ended links, a loss that no end of the link follows, or a
  // repeated request whose refusal can overtake the first answer.
  bool IsExcused(const std::string& site) const;
  // How often a site has told the job to start over.
  int aborts() const { return aborts_; }

  std::shared_ptr<const ClusterSnapshot> Snapshot() override;
  absl::StatusOr<std::shared_ptr<SiteLink>> LinkTo(
      const std::string& site) override;
  void Refresh(absl::Span<const std::string> sites,
               absl::Time deadline) override;

  absl::Time TimeNow() override { return now_; }
  void Sleep(absl::Duration duration) override { SleepUntil(now_ + duration); }
  void SleepUntil(absl::Time time) override;
  bool AwaitWithDeadline(absl::Mutex* mutex, const absl::Condition& condition,
                         absl::Time deadline) override;

 private:
  class Connection;
  enum class To : uint8_t { kSite, kCoordinator };
  struct Member {
    RestartableSite* process = nullptr;
    bool is_troubled = false;
    bool is_excused = false;
    int ended_links = 0;
    // Unset from when the job finds it online.
    std::optional<absl::Time> offline_since = absl::UnixEpoch();
    std::shared_ptr<Connection> connection;
    std::deque<v1::LinkMessage> last_replies;
  };

  bool Chance(int percent) { return std::cmp_less(random_() % 100, percent); }
  absl::Duration UpTo(int milliseconds);
  absl::Duration RandomOutage();
  void After(absl::Duration delay, std::function<void()> event);
  // False if there is none by `deadline`, which it then is.
  bool RunNextEvent(absl::Time deadline);

  void Connect(Member& member);
  void Break(Member& member, bool restarts, absl::Duration outage);
  void Send(const std::shared_ptr<Connection>& connection, To to,
            const v1::LinkMessage& message);
  void Carry(const std::shared_ptr<Connection>& connection, To to,
             const v1::LinkMessage& message, absl::Duration delay);
  void GiveToSite(const std::shared_ptr<Connection>& connection,
                  const v1::LinkMessage& message);

  Membership membership_;
  std::mt19937_64 random_;
  const bool is_calm_;
  absl::Time now_ = absl::UnixEpoch();
  std::map<std::string, Member> members_;
  std::multimap<absl::Time, std::function<void()>> events_;
  uint64_t messages_ = 0;
  Counts faults_;
  int aborts_ = 0;
};

}  // namespace insitu

#endif  // TESTS_SERVER_COORDINATOR_FAULTY_NETWORK_H_
