#include "server/daemon/dialling.h"

#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "common/net/back_off.h"

namespace insitu {
namespace {

// A link that ends sooner does not end the outage.
constexpr absl::Duration kSteadyLink = absl::Seconds(1);

constexpr size_t kMaxLoggedBytes = 500;
constexpr size_t kMaxSeenCauses = 256;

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

std::string ForLog(std::string_view text) {
  std::string line;
  for (const char byte : text.substr(0, kMaxLoggedBytes)) {
    if (absl::ascii_isprint(byte)) {
      line += byte;
    } else {
      absl::StrAppend(&line, "\\x", absl::Hex(byte, absl::kZeroPad2));
    }
  }
  if (text.size() > kMaxLoggedBytes) line += "...";
  return line;
}

bool SeenCauses::IsNew(std::string_view cause) {
  if (causes_.size() == kMaxSeenCauses) Forget();
  return causes_.emplace(cause.substr(0, kMaxLoggedBytes)).second;
}

}  // namespace insitu
