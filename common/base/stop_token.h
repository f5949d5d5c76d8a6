#ifndef COMMON_BASE_STOP_TOKEN_H_
#define COMMON_BASE_STOP_TOKEN_H_

#include <atomic>

#include "absl/status/status.h"
#include "absl/time/clock_interface.h"
#include "absl/time/time.h"

namespace insitu {

// Tells long work to give up, on cancellation or at a deadline. Thread-safe.
class StopToken {
 public:
  explicit StopToken(absl::Time deadline = absl::InfiniteFuture(),
                     absl::Clock& clock = absl::Clock::GetRealClock())
      : deadline_(deadline), clock_(clock) {}

  void Cancel() { cancelled_ = true; }
  bool cancelled() const { return cancelled_; }
  absl::Time deadline() const { return deadline_; }

  // OK while the work should go on.
  absl::Status Check() const {
    if (cancelled_) return absl::CancelledError("the job was cancelled");
    if (clock_.TimeNow() >= deadline_) {
      return absl::DeadlineExceededError("the job ran past its timeout");
    }
    return absl::OkStatus();
  }

 private:
  const absl::Time deadline_;
  absl::Clock& clock_;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace insitu

#endif  // COMMON_BASE_STOP_TOKEN_H_
