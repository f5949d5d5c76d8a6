#include "server/daemon/dialling.h"

#include <random>

#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "common/net/back_off.h"

namespace insitu {
namespace {

// A link that ends sooner does not end the outage.
constexpr absl::Duration kSteadyLink = absl::Seconds(1);

}  // namespace

void DialUntilStopped(const std::stop_token& stop,
                      absl::FunctionRef<bool()> dial) {
  absl::Notification stopped;
  const std::stop_callback on_stop(stop, [&] { stopped.Notify(); });
  BackOff back_off(std::random_device{}());
  absl::Time outage_start = absl::Now();
  absl::Duration pause;
  while (!stopped.WaitForNotificationWithTimeout(pause)) {
    const absl::Time start = absl::Now();
    const bool had_link = dial();
    const absl::Time end = absl::Now();
    if (had_link && end - start >= kSteadyLink) outage_start = end;
    pause = back_off.PauseAfter(end - outage_start);
  }
}

}  // namespace insitu
