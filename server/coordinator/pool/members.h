#ifndef SERVER_COORDINATOR_POOL_MEMBERS_H_
#define SERVER_COORDINATOR_POOL_MEMBERS_H_

#include <atomic>
#include <cstdint>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "server/coordinator/pool/member.h"

namespace insitu {

inline constexpr int kMaxPoolWorkers = 512;

// Lets a coordinator that stops take back its writes while it has links.
struct OpenWrites {
  std::atomic<int> count = 0;
  std::atomic<bool> must_stop = false;
};

// The pool workers that are online. It frees their blocks in the background.
// Thread-safe.
class PoolMembers {
 public:
  PoolMembers();
  // No link may still be served.
  ~PoolMembers();

  PoolMembers(const PoolMembers&) = delete;
  PoolMembers& operator=(const PoolMembers&) = delete;

  // Blocks while a worker's link lasts. `first` is what has been read from it.
  // An error is a refusal, and the transport is then untouched; otherwise
  // `accept` runs before anything is written. `diagnose` turns the reason for
  // the link's end into the one to log.
  absl::Status Serve(const v1::LinkMessage& first, LinkTransport& transport,
                     absl::FunctionRef<void()> accept,
                     absl::FunctionRef<absl::Status(absl::Status)> diagnose);

  // In order of name, and then of joining.
  PoolMemberList List();
  OpenWrites& writes() { return writes_; }

 private:
  void Sweep();

  absl::Mutex mutex_;
  int links_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t last_id_ ABSL_GUARDED_BY(mutex_) = 0;
  PoolMemberList members_ ABSL_GUARDED_BY(mutex_);
  OpenWrites writes_;
  absl::Notification stopping_;
  std::thread sweeper_;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_POOL_MEMBERS_H_
