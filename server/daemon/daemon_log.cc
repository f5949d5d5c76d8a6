#include "server/daemon/daemon_log.h"

#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <string>
#include <string_view>

#include "absl/base/no_destructor.h"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#include "absl/synchronization/mutex.h"
#include "common/base/errors.h"
#include "server/daemon/log_lines.h"
#include "server/daemon/log_text.h"

namespace insitu {
namespace {

constexpr int kPatienceWithLogReaderMs = 1000;

std::atomic<bool> log_is_json = false;
std::atomic<int64_t> dropped_log_lines = 0;

// Takes off `text` what it could write.
void WriteToStandardError(std::string_view& text, int patience_ms) {
  while (!text.empty()) {
    pollfd output = {.fd = STDERR_FILENO, .events = POLLOUT};
    ssize_t done = poll(&output, 1, patience_ms);
    // A pipe with any room takes this much without blocking.
    if (done > 0) {
      done = write(output.fd, text.data(), text.substr(0, PIPE_BUF).size());
    }
    if (done < 0 && errno == EINTR) continue;
    if (done <= 0) return;
    text.remove_prefix(done);
  }
}

class DaemonLogSink : public absl::LogSink {
 public:
  void Send(const absl::LogEntry& entry) override {
    // Abseil prints a fatal one itself, with a stack trace.
    if (entry.log_severity() == absl::LogSeverity::kFatal) return;
    const std::string_view source = entry.source_basename();
    // The dialler logs the proxy's answer in better words.
    if (source == "http_connect_client_handshaker.cc") return;
    if (source == "ssl_transport_security.cc" && !IsNews(entry)) return;
    Write(log_is_json ? JsonLogLine(entry) : TextLogLine(entry));
  }

 private:
  bool IsNews(const absl::LogEntry& entry) {
    absl::MutexLock lock(mutex_);
    if (entry.timestamp() - since_ > absl::Hours(1)) {
      since_ = entry.timestamp();
      seen_.Forget();
    }
    return seen_.IsNew(entry.text_message());
  }

  void Write(std::string_view line) {
    absl::MutexLock lock(mutex_);
    if (!unwritten_.empty()) {
      std::string_view rest = unwritten_;
      WriteToStandardError(rest, /*patience_ms=*/0);
      unwritten_ = std::string(rest);
    }
    if (!unwritten_.empty()) {
      ++dropped_log_lines;
      return;
    }
    WriteToStandardError(line, kPatienceWithLogReaderMs);
    unwritten_ = line;
  }

  absl::Mutex mutex_;
  absl::Time since_ ABSL_GUARDED_BY(mutex_);
  SeenCauses seen_ ABSL_GUARDED_BY(mutex_);
  // The end of the line at which the reader stalled.
  std::string unwritten_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::StatusOr<LogConfig> LogConfig::Read(const ConfigNode& root) {
  const ConfigNode block = root["log"];
  RETURN_IF_ERROR(block.CheckKeys({"format", "level"}));
  std::string format = "text";
  std::string level = "info";
  RETURN_IF_ERROR(block["format"].Read(format));
  RETURN_IF_ERROR(block["level"].Read(level));
  if (format != "text" && format != "json") {
    return block["format"].Error("must be text or json");
  }
  LogConfig config = {.is_json = format == "json"};
  if (level == "warning") {
    config.level = absl::LogSeverityAtLeast::kWarning;
  } else if (level == "error") {
    config.level = absl::LogSeverityAtLeast::kError;
  } else if (level != "info") {
    return block["level"].Error("must be info, warning or error");
  }
  return config;
}

void LogToStandardError() {
  static absl::NoDestructor<DaemonLogSink> sink;
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(sink.get());
}

void ConfigureLog(const LogConfig& config) {
  log_is_json = config.is_json;
  absl::SetMinLogLevel(config.level);
}

int64_t DroppedLogLines() { return dropped_log_lines; }

}  // namespace insitu
