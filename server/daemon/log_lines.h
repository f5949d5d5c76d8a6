// A log entry with this thread's fields, as one line.
#ifndef SERVER_DAEMON_LOG_LINES_H_
#define SERVER_DAEMON_LOG_LINES_H_

#include <string>

#include "absl/log/log_entry.h"

namespace insitu {

// Abseil's line, and then `key=value`, with a value in JSON's quotes unless it
// is one plain word.
std::string TextLogLine(const absl::LogEntry& entry);
std::string JsonLogLine(const absl::LogEntry& entry);

}  // namespace insitu

#endif  // SERVER_DAEMON_LOG_LINES_H_
