#include "server/daemon/call_guard.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"

namespace insitu {
namespace {

constexpr absl::Duration kPeerCheckInterval = absl::Seconds(1);

}  // namespace

CallGuard::CallGuard(Security security)
    : security_(std::move(security)), watcher_(&CallGuard::Watch, this) {}

CallGuard::~CallGuard() {
  End();
  watcher_.join();
}

void CallGuard::WatchPeer(std::shared_ptr<const grpc::AuthContext> connection) {
  absl::MutexLock lock(mutex_);
  connection_ = std::move(connection);
  changed_.Signal();
}

bool CallGuard::CheckPeer() {
  if (security_.plaintext) return true;
  absl::ReleasableMutexLock lock(mutex_);
  const std::shared_ptr<const grpc::AuthContext> connection = connection_;
  lock.Release();
  if (connection == nullptr) return false;
  const absl::Status trust =
      VerifyPeer(*connection, *security_.identity).status();
  if (!trust.ok()) End(trust);
  return trust.ok();
}

void CallGuard::EndAt(absl::Time deadline, absl::Status why) {
  absl::MutexLock lock(mutex_);
  deadline_ = deadline;
  at_deadline_ = std::move(why);
  changed_.Signal();
}

void CallGuard::End(absl::Status why) {
  {
    absl::MutexLock lock(mutex_);
    if (std::exchange(is_over_, true)) return;
    verdict_ = std::move(why);
    changed_.Signal();
  }
  end_.request_stop();
}

absl::Status CallGuard::verdict() {
  absl::MutexLock lock(mutex_);
  return verdict_;
}

void CallGuard::Watch() {
  while (true) {
    absl::ReleasableMutexLock lock(mutex_);
    if (is_over_) return;
    const bool timed_out = changed_.WaitWithTimeout(
        &mutex_, std::min(deadline_ - absl::Now(), kPeerCheckInterval));
    const bool is_late = absl::Now() >= deadline_;
    const absl::Status why = at_deadline_;
    lock.Release();
    if (is_late) {
      End(why);
    } else if (timed_out) {
      CheckPeer();
    }
  }
}

}  // namespace insitu
