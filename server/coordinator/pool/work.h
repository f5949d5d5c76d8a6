// What the pool's scheduler runs, whatever its tasks do.
#ifndef SERVER_COORDINATOR_POOL_WORK_H_
#define SERVER_COORDINATOR_POOL_WORK_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/coordinator/pool/member.h"

namespace insitu {

// The only member that can run a task.
struct WorkerPin {
  uint64_t member = 0;
  std::string name;

  bool operator==(const WorkerPin&) const = default;
};

// The requests, one at a time, that get one task done on one worker.
class TaskAttempt {
 public:
  enum class Progress : uint8_t { kMoreToSend, kRecomputed, kDone };

  virtual ~TaskAttempt() = default;

  // Nullopt while it waits for a block that is on its way. If the request
  // cannot be sent, it is asked for again.
  virtual absl::StatusOr<std::optional<MemberRequest>> Next() = 0;
  // Checks the reply to the last request. An error fails the whole work.
  virtual absl::StatusOr<Progress> Take(const MemberReply& reply) = 0;
};

// Tasks that do not depend on each other, numbered from 0.
class PoolWork {
 public:
  struct Traits {
    size_t tasks = 0;
    // None, or one for each task.
    std::vector<WorkerPin> pins;
    // The user's "file:line", if there is one.
    std::string line;
    // How many passes a worker must repeat to take over a task.
    int64_t lineage_depth = 0;
    // What a task is taken to need, until one is done.
    absl::Duration assumed_duration = absl::Seconds(1);
    // A task then runs on one worker at a time, and a job that is cancelled
    // waits for it.
    bool has_effects = false;
  };

  virtual ~PoolWork() = default;

  virtual Traits traits() const = 0;
  // For messages.
  virtual std::string Describe(size_t task) const = 0;
  // About how much of the task's data the worker has.
  virtual int64_t BytesHeld(size_t task, PoolMember& member) const = 0;
  virtual std::unique_ptr<TaskAttempt> Begin(size_t task,
                                             PoolMember& member) = 0;
};

// The error that a reply holds, with the worker's name in front.
absl::Status WorkerError(const PoolMember& member,
                         const internal::PoolReply& reply);
// Whether the error comes from that worker's roots, so that another may do.
bool IsRefusalOfPath(const absl::Status& error);
// For a pinned task, described as `what`, whose worker is not in the pool.
absl::Status PartitionsLostError(const std::string& what,
                                 const std::string& worker);

// Tasks of one request each, which need no blocks.
class RequestWork : public PoolWork {
 public:
  RequestWork() = default;
  explicit RequestWork(Traits traits) : traits_(std::move(traits)) {}

  // Either all have a pin, or none.
  void Add(internal::PoolRequest request, std::string description,
           const std::optional<WorkerPin>& pin = std::nullopt);

  Traits traits() const override { return traits_; }
  std::string Describe(size_t task) const override {
    return descriptions_[task];
  }
  int64_t BytesHeld(size_t, PoolMember&) const override { return 0; }
  std::unique_ptr<TaskAttempt> Begin(size_t task, PoolMember& member) override;

  // For a work of one task: by member, the names of those that may have got the
  // request, and whose reply has not been seen.
  const std::map<uint64_t, std::string>& unanswered() const {
    return unanswered_;
  }

 private:
  class Attempt;

  Traits traits_;
  std::map<uint64_t, std::string> unanswered_;
  std::vector<internal::PoolRequest> requests_;
  std::vector<std::string> descriptions_;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_POOL_WORK_H_
