#ifndef SERVER_DAEMON_FAIR_POOL_H_
#define SERVER_DAEMON_FAIR_POOL_H_

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/synchronization/mutex.h"
#include "common/base/thread_pool.h"

namespace insitu {

// Runs the tasks of several owners so that none waits for another's backlog. A
// free thread goes to the owner who has the fewest, and an owner who has none
// gets a spare one. Each owner's tasks start in order. Thread-safe. The
// destructor runs what waits, and joins the threads.
class FairPool {
 public:
  struct Limits {
    int threads = 1;
    int spare_threads = 0;
    size_t waiting_per_owner = 0;
    size_t waiting = 0;
  };
  using Task = ThreadPool::Task;
  // Returns true if the waiting task is no longer wanted, having settled what
  // the task would have. It must not block, or use the pool.
  using Withdraw = absl::AnyInvocable<bool()>;

  explicit FairPool(const Limits& limits);

  // Returns false, and drops the task, if it can neither start nor wait.
  [[nodiscard]] bool TrySchedule(const std::string& owner, Task task,
                                 Withdraw withdraw = nullptr);

  // Asks each waiting task's Withdraw.
  void DropWithdrawn();

 private:
  struct Waiting {
    uint64_t arrival = 0;
    Task task;
    Withdraw withdraw;
  };
  struct Share {
    int running = 0;
    std::list<Waiting> waiting;

    bool empty() const { return running == 0 && waiting.empty(); }
  };
  using Owner = std::map<std::string, Share>::iterator;

  bool HasThreadFor(const Share& share) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Start(Owner owner, Task task) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Starts the task whose turn it is, if there is one that may.
  bool StartNext() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Finish(Owner owner);

  const Limits limits_;
  absl::Mutex mutex_;
  // None is empty, and none that waits could start.
  std::map<std::string, Share> owners_ ABSL_GUARDED_BY(mutex_);
  int running_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t waiting_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t arrivals_ ABSL_GUARDED_BY(mutex_) = 0;
  ThreadPool threads_;  // Last, so that they end first.
};

}  // namespace insitu

#endif  // SERVER_DAEMON_FAIR_POOL_H_
