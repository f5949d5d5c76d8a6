#include "server/coordinator/job_host.h"

#include "absl/time/clock.h"
#include "common/base/resources.h"

namespace insitu {
namespace {

constexpr absl::Duration kSweepInterval = absl::Milliseconds(200);
// As long as a job without a timeout may wait in the queue.
constexpr absl::Duration kTimeToClaimJournals = absl::Hours(24);

}  // namespace

JobHost::JobHost(const Surroundings& surroundings)
    : runtime_(surroundings.config.runtime, AvailableCpus()),
      sessions_(absl::Clock::GetRealClock(), AvailableMemoryBytes() / 2,
                surroundings.config.session_lease),
      journals_(surroundings.database),
      runner_({surroundings.cluster, surroundings.pool, surroundings.config,
               absl::Clock::GetRealClock(), runtime_, sessions_, journals_,
               surroundings.work}),
      detached_(surroundings.database, runner_,
                surroundings.config.network.security),
      sweeper_([this, surroundings] { Sweep(surroundings); }) {}

JobHost::~JobHost() {
  ending_.Notify();
  Suspend();
  sessions_.CloseAll();
}

void JobHost::Suspend() {
  journals_.KeepAll();
  detached_.Suspend();
}

// Does what is due even if no other call comes.
void JobHost::Sweep(const Surroundings& surroundings) {
  const absl::Time last_claim = absl::Now() + kTimeToClaimJournals;
  while (!ending_.WaitForNotificationWithTimeout(kSweepInterval)) {
    sessions_.CloseIdle();
    runner_.EndStoppedInQueue();
    detached_.Settle();
    surroundings.members.SaveOutstanding();
    if (absl::Now() > last_claim) journals_.DeleteUnclaimed();
  }
}

}  // namespace insitu
