#ifndef SERVER_DAEMON_MONITOR_H_
#define SERVER_DAEMON_MONITOR_H_

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "server/daemon/http/http_server.h"
#include "server/daemon/metrics.h"

namespace insitu {

// What a serving daemon tells of itself. Each may be unset. They run on HTTP's
// threads, and must not wait for a peer or a file.
struct DaemonViews {
  // Why it can take no work.
  std::function<absl::Status()> check_ready;
  std::function<void(Readings&)> measure;
  // Absent for a path that it does not know.
  std::function<std::optional<HttpAnswer>(const HttpRequest&)> pages;
};

// A daemon's probes, metrics and pages over HTTP. Thread-safe once started.
class Monitor {
 public:
  // `is_stopping` must outlive it. `identity` may be null without TLS.
  Monitor(std::optional<HttpConfig> config, std::shared_ptr<Identity> identity,
          const std::atomic<bool>& is_stopping);

  absl::Status Start();
  // Null while the daemon does not serve. It waits until the views that it
  // replaces are out of use.
  void Show(const DaemonViews* views);

 private:
  HttpAnswer Answer(const HttpRequest& request);
  absl::Status CheckReady() const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  void Measure(Readings& readings) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);

  const std::optional<HttpConfig> config_;
  const std::shared_ptr<Identity> identity_;
  const std::atomic<bool>& is_stopping_;
  const absl::Time start_ = absl::Now();
  absl::Mutex mutex_;
  const DaemonViews* views_ ABSL_GUARDED_BY(mutex_) = nullptr;
  std::unique_ptr<HttpServer> server_;  // Last, so that its threads end first.
};

}  // namespace insitu

#endif  // SERVER_DAEMON_MONITOR_H_
