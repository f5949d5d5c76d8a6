#ifndef SERVER_DAEMON_DAEMON_LOG_H_
#define SERVER_DAEMON_DAEMON_LOG_H_

#include <cstdint>

#include "absl/base/log_severity.h"
#include "absl/status/statusor.h"
#include "common/config/config_file.h"

namespace insitu {

struct LogConfig {
  // Reads the key `log`.
  static absl::StatusOr<LogConfig> Read(const ConfigNode& root);

  bool is_json = false;
  absl::LogSeverityAtLeast level = absl::LogSeverityAtLeast::kInfo;
};

// Sets up the process's log. gRPC reports every failed handshake, and a peer
// that keeps dialling would fill the log, so each such text appears once an
// hour at most. Call it once.
void LogToStandardError();
void ConfigureLog(const LogConfig& config);

// Lines are dropped while standard error takes none, so that a reader who has
// stalled holds up no job.
int64_t DroppedLogLines();

}  // namespace insitu

#endif  // SERVER_DAEMON_DAEMON_LOG_H_
