#ifndef SERVER_WORKER_RELAY_TARGET_H_
#define SERVER_WORKER_RELAY_TARGET_H_

#include <atomic>
#include <memory>

#include "absl/synchronization/notification.h"
#include "grpcpp/channel.h"
#include "grpcpp/server.h"
#include "server/daemon/relay_frames.h"

namespace insitu {

// Makes the calls that a coordinator relays on the worker's own server, where
// they meet the same handlers, policy and audit as direct ones. Thread-safe.
class RelayTarget {
 public:
  // More than a coordinator sends, since one that ended may still be stopping.
  static constexpr int kMaxCalls = 2 * kMaxRelaysPerSite;

  explicit RelayTarget(const Security& security)
      : needs_analyst_(!security.plaintext) {}

  // Call it once, as soon as the server has started.
  void Attach(grpc::Server& server);

  // Blocks until the coordinator has ended the stream, or its time is up.
  void Serve(RelayStream& stream);

 private:
  absl::Status Admit(const v1::RelayFrame::Call& call, int running) const;
  void Run(const v1::RelayFrame::Call& call, absl::Time deadline,
           RelayStream& stream);

  const bool needs_analyst_;
  absl::Notification attached_;
  std::shared_ptr<grpc::Channel> channel_;
  std::atomic<int> running_ = 0;
};

}  // namespace insitu

#endif  // SERVER_WORKER_RELAY_TARGET_H_
