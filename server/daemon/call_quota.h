#ifndef SERVER_DAEMON_CALL_QUOTA_H_
#define SERVER_DAEMON_CALL_QUOTA_H_

#include <map>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"

namespace insitu {

// Bounds the calls that may wait on a server's threads. It leaves some of those
// for links and for the calls that end a wait, and no caller can have all the
// rest. Thread-safe.
class CallQuota {
 public:
  static constexpr int kMaxCalls = 448;
  static constexpr int kMaxCallsPerCaller = 320;

  // RESOURCE_EXHAUSTED if there is no room for `handler`.
  absl::Status Run(const std::string& caller,
                   absl::FunctionRef<absl::Status()> handler);

 private:
  absl::Mutex mutex_;
  int calls_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<std::string, int> by_caller_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace insitu

#endif  // SERVER_DAEMON_CALL_QUOTA_H_
