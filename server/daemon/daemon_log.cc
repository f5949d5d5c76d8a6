#include "server/daemon/daemon_log.h"

#include <cstdio>
#include <string_view>

#include "absl/base/no_destructor.h"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#include "absl/synchronization/mutex.h"
#include "server/daemon/dialling.h"

namespace insitu {
namespace {

class DaemonLogSink : public absl::LogSink {
 public:
  void Send(const absl::LogEntry& entry) override {
    // Abseil prints a fatal one itself, with a stack trace.
    if (entry.log_severity() == absl::LogSeverity::kFatal) return;
    const std::string_view source = entry.source_basename();
    // The dialler logs the proxy's answer in better words.
    if (source == "http_connect_client_handshaker.cc") return;
    if (source == "ssl_transport_security.cc" && !IsNews(entry)) return;
    const std::string_view line = entry.text_message_with_prefix_and_newline();
    std::fwrite(line.data(), 1, line.size(), stderr);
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

  absl::Mutex mutex_;
  absl::Time since_ ABSL_GUARDED_BY(mutex_);
  SeenCauses seen_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

void LogToStandardError() {
  static absl::NoDestructor<DaemonLogSink> sink;
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(sink.get());
}

}  // namespace insitu
