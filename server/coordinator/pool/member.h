#ifndef SERVER_COORDINATOR_POOL_MEMBER_H_
#define SERVER_COORDINATOR_POOL_MEMBER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "common/net/link.h"
#include "insitu/v1/coordinator.pb.h"
#include "internal/pool.pb.h"
#include "server/coordinator/pool/block_keys.h"

namespace insitu {

struct MemberRequest {
  internal::PoolRequest proto;
  // A serialised PoolMessage that `proto` is merged into, so that what many
  // requests have in common is serialised once.
  std::string_view common;
  std::vector<Value> values;
  // The worker has these once it has answered without an error,
  std::vector<BlockKey> attached;
  // and these too if it has run the task.
  std::vector<BlockKey> made;
  // What `attached` takes on the wire.
  int64_t partition_bytes = 0;
  int64_t broadcast_bytes = 0;
};

struct MemberReply {
  internal::PoolReply proto;
  std::vector<Tensor> tensors;
};

// One link to a pool worker, and what the worker holds. A worker that joins
// again is a new member. Thread-safe; only Serve() blocks.
class PoolMember {
 public:
  enum class State : uint8_t {
    kReady,
    // It has long owed an answer to a cancellation.
    kStalled,
    // It is draining, or its link has ended.
    kLeaving,
  };
  enum class Holds : uint8_t { kNo, kSoon, kYes };
  // An error says why the link ended.
  using OnReply = absl::AnyInvocable<void(absl::StatusOr<MemberReply>) &&>;
  using Reservation = std::shared_ptr<const void>;

  // `transport` must stay valid until Serve() has returned.
  PoolMember(uint64_t id, internal::PoolHello hello, LinkTransport& transport);

  // Hands out replies until the link ends, and returns why it did: OK if the
  // worker has drained.
  absl::Status Serve();

  uint64_t id() const { return id_; }
  const std::string& name() const { return hello_.name(); }
  int threads() const { return static_cast<int>(hello_.threads()); }
  bool is_private() const { return hello_.is_private(); }
  bool WorksFor(const std::string& analyst) const;
  State state();
  bool is_draining();
  bool has_ended();
  size_t open_requests();
  v1::PoolWorker Describe();

  // The request's id, or nullopt if it was not sent, because the worker is
  // leaving or its link is full. Then `on_reply` is called once, on the link's
  // thread, unless the request is cancelled first.
  absl::StatusOr<std::optional<uint64_t>> Send(MemberRequest request,
                                               OnReply on_reply);
  void Cancel(uint64_t request);
  // Sends it once all that has been sent so far is answered, unless the worker
  // leaves first. Its reply is ignored.
  void SendAfterwards(internal::PoolRequest request);

  // Keeps the worker for one task while the result lives. Null if it is taken.
  Reservation Reserve();
  // Whether the holder of `reservation`, which may be null, should send now.
  // All jobs together must not overflow the worker's queue.
  bool Admits(const Reservation& reservation);

  // Also makes `key.owner` the family's owner, if the earlier one has gone.
  Holds Has(const BlockKey& key);
  // Tells the worker to drop the families whose owner has gone.
  void FreeUnowned();

 private:
  struct Family {
    std::weak_ptr<const void> owner;
    absl::flat_hash_map<std::string, Holds> blocks;
    // Blocks on their way, which a message to free them could overtake.
    int awaited = 0;
  };
  struct OpenRequest {
    std::vector<std::string> attached;
    std::vector<std::string> made;
    OnReply on_reply;  // Null once cancelled.
  };

  absl::Status Receive();
  absl::Status Deliver(MemberReply reply);
  void SendDeferred();
  // Drops the message if the link is full.
  bool SendSmall(const internal::PoolMessage& message);
  std::vector<std::string> Await(std::vector<BlockKey> keys)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Settle(const std::vector<std::string>& keys, bool have_arrived)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const uint64_t id_;
  const internal::PoolHello hello_;
  Link link_;
  absl::Mutex mutex_;
  uint64_t last_request_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<uint64_t, OpenRequest> open_ ABSL_GUARDED_BY(mutex_);
  // By the last request that must be answered first.
  std::multimap<uint64_t, internal::PoolRequest> deferred_
      ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::string, Family> families_ ABSL_GUARDED_BY(mutex_);
  std::weak_ptr<const void> reservation_ ABSL_GUARDED_BY(mutex_);
  // The first cancellation since the worker was last heard.
  absl::Time silent_since_ ABSL_GUARDED_BY(mutex_) = absl::InfiniteFuture();
  bool is_draining_ ABSL_GUARDED_BY(mutex_) = false;
  bool has_ended_ ABSL_GUARDED_BY(mutex_) = false;
  uint64_t memory_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t spilled_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

using PoolMemberList = std::vector<std::shared_ptr<PoolMember>>;

}  // namespace insitu

#endif  // SERVER_COORDINATOR_POOL_MEMBER_H_
