#include "client/cpp/rpc/outages.h"

#include <algorithm>
#include <random>
#include <stop_token>

#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "common/net/back_off.h"

namespace insitu::sdk::internal {
namespace {

constexpr absl::Duration kLongestRetryPause = absl::Seconds(2);
constexpr absl::Duration kPauseWhileStopping = absl::Milliseconds(250);

}  // namespace

absl::Status Outages::Pause(const absl::Status& failure, absl::Time& start) {
  ++count_;
  const Outage outage = OutageOf(failure);
  const absl::Time now = absl::Now();
  // The other two show that the coordinator was there.
  start = outage == Outage::kNotReached ? std::min(start, now) : now;
  // Without the mark, so that an enclosing call does not wait all over again.
  absl::Status last = absl::UnavailableError(failure.message());
  if (outage == Outage::kCutOff && ++cuts_ >= most_cuts_) {
    return absl::UnavailableError(absl::StrCat(
        last.message(), ". The request was cut off ", cuts_, " times"));
  }
  const absl::Time end = limits_.has_timeout
                             ? limits_.deadline
                             : std::min(limits_.deadline, start + kDefaultWait);
  const absl::Duration pause =
      outage == Outage::kStopping
          ? kPauseWhileStopping
          : BackOff(std::random_device()()).PauseAfter(now - start);
  absl::Notification stopped;
  const std::stop_callback on_stop(limits_.stop, [&] { stopped.Notify(); });
  if (stopped.WaitForNotificationWithDeadline(
          std::min(end, now + std::min(pause, kLongestRetryPause)))) {
    return absl::CancelledError("the call was cancelled");
  }
  return absl::Now() < end ? absl::OkStatus() : last;
}

}  // namespace insitu::sdk::internal
