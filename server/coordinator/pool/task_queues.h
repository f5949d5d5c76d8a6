#ifndef SERVER_COORDINATOR_POOL_TASK_QUEUES_H_
#define SERVER_COORDINATOR_POOL_TASK_QUEUES_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>

#include "absl/status/status.h"
#include "common/base/stop_token.h"
#include "server/coordinator/pool/work.h"

namespace insitu {

// The tasks that have not started, and the worker that each waits for. Workers
// are named by their member's id. For one thread.
class TaskQueues {
 public:
  // Starts with all tasks. The arguments must outlive it.
  TaskQueues(const PoolWork& work, const PoolWork::Traits& traits,
             const StopToken& stop);

  void Add(size_t task);
  void Remove(size_t task);

  // Shares the tasks out again, if those workers or the tasks are new. Each
  // goes to its pin, or else to the worker that holds most of its data, or else
  // to the workers in turn. A worker with under half of its fair share is then
  // given all of it. Fails if a pin is not among `workers`, or if `stop` cuts a
  // long placement short.
  absl::Status Place(const PoolMemberList& workers);

  // Each of these gives the first such task that is below `limit`.
  std::optional<size_t> Own(uint64_t worker, size_t limit) const;
  // It waits for another worker, but would move no more data here.
  std::optional<size_t> AlsoHeld(uint64_t worker, size_t limit) const;
  std::optional<size_t> OfLongestQueue(size_t limit) const;

 private:
  struct Lane {
    PoolMember* member = nullptr;
    std::set<size_t> own;
    std::set<size_t> also_held;
    // Breaks ties, so that small jobs do not all go to one worker.
    size_t other_requests = 0;
  };

  absl::Status PlaceByPin();
  absl::Status PlaceByLocality();
  void FeedStarved();

  const PoolWork& work_;
  const PoolWork::Traits& traits_;
  const StopToken& stop_;
  std::set<size_t> queued_;
  bool is_placed_ = false;
  PoolMemberList workers_;
  std::map<uint64_t, Lane> lanes_;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_POOL_TASK_QUEUES_H_
