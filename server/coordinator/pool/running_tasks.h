#ifndef SERVER_COORDINATOR_POOL_RUNNING_TASKS_H_
#define SERVER_COORDINATOR_POOL_RUNNING_TASKS_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "insitu/v1/coordinator.pb.h"
#include "server/coordinator/job_context.h"
#include "server/coordinator/pool/ordered_replies.h"
#include "server/coordinator/pool/task_queues.h"
#include "server/coordinator/pool/work.h"

namespace insitu {

// The tries of one work that have started. It sends their requests, and passes
// each task on: to `replies` once it is done, or back to `queues` if its worker
// is lost or refuses its path. What still runs at the end is cancelled. For the
// job's thread.
class RunningTasks {
 public:
  // The arguments must outlive it.
  RunningTasks(PoolWork& work, const PoolWork::Traits& traits,
               const JobContext& context, v1::RunReport& report,
               TaskQueues& queues, OrderedReplies& replies);
  ~RunningTasks();

  RunningTasks(const RunningTasks&) = delete;
  RunningTasks& operator=(const RunningTasks&) = delete;

  int CountOn(const PoolMember& member) const;
  // The workers that owe a reply.
  Strings Awaited() const;
  // Whether a path of this work was beyond that worker's roots.
  bool HasRefused(const PoolMember& member) const {
    return refusers_.contains(member.id());
  }
  // The first such error, or OK.
  const absl::Status& refusal() const { return refusal_; }
  // A task that should also start on that worker: it is late wherever it runs.
  // One that runs on a stalled worker is late at once.
  std::optional<size_t> Straggler(const PoolMember& idle,
                                  absl::Duration at_least);

  // False if the task cannot start there now, since a task that was running
  // when a worker died runs alone from then on.
  bool Start(size_t task, const std::shared_ptr<PoolMember>& member,
             bool is_stolen);
  absl::Status SendRequests();
  // Waits for a reply, at most `until` then, and handles all that have come.
  absl::Status Collect(absl::Time until);

 private:
  struct Try {
    std::unique_ptr<TaskAttempt> attempt;
    absl::Time last_progress;
    bool is_stolen = false;
    bool is_alone = false;
    PoolMember::Reservation reservation;
    std::optional<uint64_t> request;  // While it awaits the reply.
  };
  struct Seat {
    std::shared_ptr<PoolMember> member;
    std::map<size_t, Try> tries;  // By task.
  };
  // Where replies wait for the job's thread. It may outlive the job.
  struct Mailbox {
    struct Letter {
      uint64_t member = 0;
      size_t task = 0;
      absl::StatusOr<MemberReply> reply;
    };

    absl::Mutex mutex;
    std::vector<Letter> letters ABSL_GUARDED_BY(mutex);
  };

  absl::Status Send(PoolMember& member, size_t task, Try& running);
  absl::Status Handle(Mailbox::Letter letter);
  absl::Status NoteDeath(size_t task, const PoolMember& member,
                         const absl::Status& reason);
  // Gives up a try, and queues its task again unless it runs elsewhere.
  void Drop(Seat& seat, size_t task);
  void CancelEverywhere(size_t task);
  absl::Duration MedianDuration();
  v1::PoolWorkerReport& ReportOf(const PoolMember& member);

  PoolWork& work_;
  const PoolWork::Traits& traits_;
  const JobContext& context_;
  v1::RunReport& report_;
  TaskQueues& queues_;
  OrderedReplies& replies_;
  const std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  std::map<uint64_t, Seat> seats_;  // By member.
  // By task, the workers that died while it ran.
  std::map<size_t, Strings> deaths_;
  std::set<uint64_t> refusers_;
  absl::Status refusal_;
  // Of the last tasks that are done.
  std::vector<absl::Duration> durations_;
  size_t done_ = 0;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_POOL_RUNNING_TASKS_H_
