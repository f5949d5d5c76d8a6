#ifndef CLIENT_CLI_JOB_LIMITS_H_
#define CLIENT_CLI_JOB_LIMITS_H_

#include <algorithm>
#include <stop_token>
#include <utility>

#include "absl/time/clock.h"
#include "client/cli/commands.h"

namespace insitu::cli {

// For one call of a command that began at `start`. All of its calls share the
// timeout.
inline sdk::RunOptions LimitsOfCall(const JobOptions& job, absl::Time start,
                                    std::stop_token stop) {
  sdk::RunOptions limits = {.stop = std::move(stop), .device = job.device};
  if (job.timeout_seconds) {
    limits.timeout =
        std::max(absl::Seconds(*job.timeout_seconds) - (absl::Now() - start),
                 absl::Nanoseconds(1));
  }
  return limits;
}

}  // namespace insitu::cli

#endif  // CLIENT_CLI_JOB_LIMITS_H_
