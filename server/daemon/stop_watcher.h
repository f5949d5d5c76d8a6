#ifndef SERVER_DAEMON_STOP_WATCHER_H_
#define SERVER_DAEMON_STOP_WATCHER_H_

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <thread>

#include "absl/synchronization/notification.h"
#include "absl/time/time.h"

namespace insitu {

// Tells a daemon to finish its work, and returns whether it has. It is called
// again until then, from another thread, and must not block.
using Drain = std::function<bool()>;

struct Stopping {
  // SIGTERM first waits for this, but no longer than the limit.
  Drain drain;
  absl::Duration drain_limit;
  // If set, it runs before the server shuts down, whatever has stopped the
  // daemon. It may block for a second.
  std::function<void()> last_step;
};

// Takes over SIGINT and SIGTERM, and watches for a reason to stop from start-up
// until the daemon has stopped. A process has one.
class StopWatcher {
 public:
  // Unless `parent` is 0, losing it as the parent is such a reason.
  explicit StopWatcher(pid_t parent);
  ~StopWatcher();

  StopWatcher(const StopWatcher&) = delete;
  StopWatcher& operator=(const StopWatcher&) = delete;

  // True from the first reason to stop, and so while the daemon drains.
  const std::atomic<bool>& is_stopping() const { return is_stopping_; }
  // Returns once it has drained.
  void WaitUntilAsked(const Stopping& stopping);

 private:
  bool IsOrphan() const;
  void Watch();

  const pid_t parent_;
  Drain drain_;
  absl::Duration drain_limit_;
  std::atomic<bool> can_drain_ = false;
  std::atomic<bool> is_stopping_ = false;
  absl::Notification asked_;
  absl::Notification stopped_;
  std::thread thread_;
};

}  // namespace insitu

#endif  // SERVER_DAEMON_STOP_WATCHER_H_
