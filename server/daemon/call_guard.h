#ifndef SERVER_DAEMON_CALL_GUARD_H_
#define SERVER_DAEMON_CALL_GUARD_H_

#include <memory>
#include <stop_token>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "common/net/security.h"

namespace insitu {

// Decides when a lasting call between daemons must end: at a deadline, or
// within a second of its peer's certificate losing its validity. Thread-safe.
class CallGuard {
 public:
  explicit CallGuard(Security security);
  ~CallGuard();

  CallGuard(const CallGuard&) = delete;
  CallGuard& operator=(const CallGuard&) = delete;

  // Null stops the checks. There are none in plain text.
  void WatchPeer(std::shared_ptr<const grpc::AuthContext> connection);
  // Checks the watched peer now, and ends the call if it fails.
  bool CheckPeer();

  // Replaces the earlier deadline.
  void EndAt(absl::Time deadline, absl::Status why = absl::OkStatus());
  void End(absl::Status why = absl::OkStatus());

  std::stop_token ended() const { return end_.get_token(); }
  // Why the call was first told to end. OK if it was not, or for no reason.
  absl::Status verdict();

 private:
  void Watch();

  const Security security_;
  std::stop_source end_;
  absl::Mutex mutex_;
  absl::CondVar changed_;
  std::shared_ptr<const grpc::AuthContext> connection_ ABSL_GUARDED_BY(mutex_);
  absl::Time deadline_ ABSL_GUARDED_BY(mutex_) = absl::InfiniteFuture();
  absl::Status at_deadline_ ABSL_GUARDED_BY(mutex_);
  absl::Status verdict_ ABSL_GUARDED_BY(mutex_);
  bool is_over_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread watcher_;
};

}  // namespace insitu

#endif  // SERVER_DAEMON_CALL_GUARD_H_
