#ifndef SERVER_DAEMON_DRAIN_CONFIG_H_
#define SERVER_DAEMON_DRAIN_CONFIG_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/base/errors.h"
#include "common/config/config_file.h"

namespace insitu {

// Reads the key `drain_seconds`.
inline absl::StatusOr<absl::Duration> ReadDrainLimit(const ConfigNode& root) {
  constexpr int64_t kDaySeconds = 86'400;
  // With the time to stop, less than the 30 s that Kubernetes allows by
  // default.
  int64_t seconds = 25;
  RETURN_IF_ERROR(root["drain_seconds"].Read(seconds, 0, kDaySeconds));
  return absl::Seconds(seconds);
}

}  // namespace insitu

#endif  // SERVER_DAEMON_DRAIN_CONFIG_H_
