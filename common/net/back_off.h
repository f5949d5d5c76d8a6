#ifndef COMMON_NET_BACK_OFF_H_
#define COMMON_NET_BACK_OFF_H_

#include <algorithm>
#include <cstdint>
#include <random>

#include "absl/time/time.h"

namespace insitu {

// The pauses between the tries to connect. They grow with the outage, and are
// jittered so that callers do not all return at once.
class BackOff {
 public:
  explicit BackOff(uint32_t seed) : random_(seed) {}

  absl::Duration PauseAfter(absl::Duration outage) {
    return std::clamp(outage * kPausePerOutage, kShortestPause, kLongestPause) *
           std::uniform_real_distribution<double>(0.5, 1)(random_);
  }

 private:
  static constexpr absl::Duration kShortestPause = absl::Milliseconds(20);
  // Less than a job's default wait for a site.
  static constexpr absl::Duration kLongestPause = absl::Seconds(5);
  static constexpr double kPausePerOutage = 0.2;

  std::mt19937 random_;
};

}  // namespace insitu

#endif  // COMMON_NET_BACK_OFF_H_
