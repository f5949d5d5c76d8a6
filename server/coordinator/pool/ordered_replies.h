#ifndef SERVER_COORDINATOR_POOL_ORDERED_REPLIES_H_
#define SERVER_COORDINATOR_POOL_ORDERED_REPLIES_H_

#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <utility>

#include "absl/functional/function_ref.h"
#include "common/base/errors.h"
#include "server/coordinator/pool/member.h"

namespace insitu {

using ConsumeReply = absl::FunctionRef<absl::Status(size_t task, MemberReply)>;

// Holds each task's reply until those of all earlier tasks have been consumed.
class OrderedReplies {
 public:
  static constexpr int64_t kMaxWaitingBytes = int64_t{256} << 20;
  static constexpr size_t kNoLimit = std::numeric_limits<size_t>::max();

  // The first task whose reply has not been consumed.
  size_t next() const { return next_; }
  size_t received() const { return next_ + waiting_.size(); }
  // The first task that may not start yet. While much is waiting, only the
  // `slots` tasks that come next may, since it waits for them.
  size_t StartLimit(size_t slots) const {
    return waiting_bytes_ > kMaxWaitingBytes ? next_ + slots : kNoLimit;
  }

  void Add(size_t task, MemberReply reply) {
    int64_t bytes = 0;
    for (const Tensor& tensor : reply.tensors) bytes += tensor.ByteSize();
    waiting_bytes_ += bytes;
    waiting_[task] = {std::move(reply), bytes};
  }

  absl::Status ConsumeReady(ConsumeReply consume) {
    while (auto entry = waiting_.extract(next_)) {
      waiting_bytes_ -= entry.mapped().bytes;
      RETURN_IF_ERROR(consume(next_++, std::move(entry.mapped().reply)));
    }
    return absl::OkStatus();
  }

 private:
  struct Waiting {
    MemberReply reply;
    int64_t bytes = 0;
  };

  size_t next_ = 0;
  int64_t waiting_bytes_ = 0;
  std::map<size_t, Waiting> waiting_;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_POOL_ORDERED_REPLIES_H_
