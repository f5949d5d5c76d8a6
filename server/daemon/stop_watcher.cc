#include "server/daemon/stop_watcher.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "absl/log/log.h"
#include "absl/time/clock.h"

namespace insitu {
namespace {

constexpr absl::Duration kStopCheckInterval = absl::Milliseconds(50);
// Reading a file or factorising a matrix cannot be interrupted. What the
// daemons store survives a crash, so they may simply end.
constexpr absl::Duration kStopGrace = absl::Seconds(2);

// A handler and not sigwait: libraries start threads before main() can block
// signals in them.
std::atomic<bool> stop_signalled = false;
std::atomic<bool> hurry_signalled = false;  // SIGINT, or a second signal.

void OnStopSignal(int number) {
  if (number == SIGINT || stop_signalled) hurry_signalled = true;
  stop_signalled = true;
}

}  // namespace

StopWatcher::StopWatcher(pid_t parent) : parent_(parent) {
  for (int number : {SIGINT, SIGTERM}) std::signal(number, OnStopSignal);
  thread_ = std::thread([this] { Watch(); });
}

StopWatcher::~StopWatcher() {
  stopped_.Notify();
  thread_.join();
}

void StopWatcher::WaitUntilAsked(const Stopping& stopping) {
  drain_ = stopping.drain;
  drain_limit_ = stopping.drain_limit;
  can_drain_ = true;
  asked_.WaitForNotification();
}

bool StopWatcher::IsOrphan() const {
  return parent_ != 0 && getppid() != parent_;
}

void StopWatcher::Watch() {
  while (!stop_signalled && !IsOrphan()) {
    if (stopped_.WaitForNotificationWithTimeout(kStopCheckInterval)) return;
  }
  is_stopping_ = true;
  const absl::Time start = absl::Now();
  while (can_drain_ && !hurry_signalled && !IsOrphan() &&
         absl::Now() - start < drain_limit_ && !drain_()) {
    absl::SleepFor(kStopCheckInterval);
  }
  asked_.Notify();
  if (stopped_.WaitForNotificationWithTimeout(kStopGrace)) return;
  LOG(WARNING) << "ending without waiting for the work that still runs";
  std::_Exit(0);
}

}  // namespace insitu
