#ifndef SERVER_DAEMON_CALL_STOP_H_
#define SERVER_DAEMON_CALL_STOP_H_

#include <thread>

#include "absl/synchronization/notification.h"
#include "absl/time/time.h"
#include "common/base/stop_token.h"
#include "common/net/endpoints.h"
#include "grpcpp/server_context.h"

namespace insitu {

// A token for work on a call's own thread, which fires at the call's deadline
// or when its caller leaves.
class CallStop {
 public:
  explicit CallStop(const grpc::ServerContext& call)
      : token_(absl::FromChrono(call.deadline())), watcher_([this, &call] {
          while (!done_.WaitForNotificationWithTimeout(kCallerCheckInterval)) {
            if (call.IsCancelled()) token_.Cancel();
          }
        }) {}
  ~CallStop() { done_.Notify(); }

  CallStop(const CallStop&) = delete;
  CallStop& operator=(const CallStop&) = delete;

  const StopToken& token() const { return token_; }

 private:
  StopToken token_;
  absl::Notification done_;
  std::jthread watcher_;
};

}  // namespace insitu

#endif  // SERVER_DAEMON_CALL_STOP_H_
