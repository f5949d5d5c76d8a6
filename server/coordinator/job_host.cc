#include "server/coordinator/job_host.h"

#include "absl/time/clock.h"
#include "common/base/resources.h"

namespace insitu {
namespace {

constexpr absl::Duration kSweepInterval = absl::Milliseconds(200);
// A journal is kept for a day after its last step, and for a while after a
// restart, however long the coordinator was down.
constexpr absl::Duration kJournalLifetime = absl::Hours(24);
constexpr absl::Duration kTimeToClaimJournals = absl::Minutes(1);

}  // namespace

JobHost::JobHost(const Surroundings& surroundings)
    : runtime_(surroundings.config.runtime, AvailableCpus()),
      sessions_(absl::Clock::GetRealClock(), AvailableMemoryBytes() / 2,
                surroundings.config.session_lease),
      journals_(surroundings.database),
      runner_({surroundings.cluster, surroundings.pool, surroundings.config,
               absl::Clock::GetRealClock(), runtime_, sessions_, journals_,
               surroundings.work}),
      detached_(surroundings.database, runner_, surroundings.work,
                surroundings.config.network.security),
      sweeper_([this] { SweepMemory(); }),
      disk_sweeper_(
          [this, &members = surroundings.members] { SweepDisk(members); }) {}

JobHost::~JobHost() {
  ending_.Notify();
  Suspend();
  sessions_.CloseAll();
}

void JobHost::Suspend() {
  journals_.KeepAll();
  detached_.Suspend();
}

void JobHost::SweepMemory() {
  while (!ending_.WaitForNotificationWithTimeout(kSweepInterval)) {
    sessions_.CloseIdle();
    runner_.EndStoppedInQueue();
  }
}

void JobHost::SweepDisk(MemberStore& members) {
  const absl::Time start = absl::Now();
  while (!ending_.WaitForNotificationWithTimeout(kSweepInterval)) {
    detached_.Sweep();
    members.SaveOutstanding();
    if (absl::Now() - start > kTimeToClaimJournals) {
      journals_.DeleteUnclaimed(absl::Now() - kJournalLifetime);
    }
  }
}

}  // namespace insitu
