#include "server/daemon/work_gate.h"

#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

namespace insitu {
namespace {

// For the last answer to leave, and for a client to come back for its results.
constexpr absl::Duration kQuietBeforeStopping = absl::Seconds(1);

}  // namespace

void WorkGate::Leave::operator()(WorkGate* gate) const {
  absl::MutexLock lock(gate->mutex_);
  --gate->tickets_;
  gate->last_left_ = absl::Now();
}

absl::StatusOr<WorkGate::Ticket> WorkGate::Enter() {
  absl::MutexLock lock(mutex_);
  if (is_draining_) {
    return absl::UnavailableError(
        absl::StrCat(daemon_, " is stopping, and takes no new work"));
  }
  ++tickets_;
  return Ticket(this);
}

WorkGate::Ticket WorkGate::Continue() {
  absl::MutexLock lock(mutex_);
  ++tickets_;
  return Ticket(this);
}

bool WorkGate::Drain() {
  absl::MutexLock lock(mutex_);
  if (!std::exchange(is_draining_, true)) LOG(INFO) << daemon_ << " drains";
  return tickets_ == 0 && absl::Now() - last_left_ >= kQuietBeforeStopping;
}

}  // namespace insitu
