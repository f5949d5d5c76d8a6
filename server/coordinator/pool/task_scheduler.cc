#include "server/coordinator/pool/task_scheduler.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "server/coordinator/pool/running_tasks.h"
#include "server/coordinator/pool/task_queues.h"

namespace insitu {
namespace {

// A reply wakes the job at once. This is for all else: cancellation, workers
// that join, and the waits below.
constexpr absl::Duration kLookAroundInterval = absl::Milliseconds(20);
// How long a worker stays idle before data is moved to it. It is longer than a
// warm pass takes to even out.
constexpr absl::Duration kLocalityWait = absl::Milliseconds(100);
constexpr absl::Duration kLocalityWaitPerRepeatedPass = absl::Seconds(1);
constexpr absl::Duration kShortestStraggle = absl::Seconds(1);
// How long a task with effects may hold up a job that has been cancelled.
constexpr absl::Duration kEffectTimeout = absl::Minutes(10);

class TaskScheduler {
 public:
  TaskScheduler(PoolMembers& members, PoolWork& work, const JobContext& context,
                v1::RunReport& report)
      : members_(members),
        context_(context),
        traits_(work.traits()),
        queues_(work, traits_, context.stop),
        running_(work, traits_, context, report, queues_, replies_) {}

  absl::Status Run(ConsumeReply consume) {
    while (true) {
      const PoolMemberList workers = UsableWorkers();
      RETURN_IF_ERROR(WithPrefix(queues_.Place(workers), traits_.line));
      RETURN_IF_ERROR(CheckStop(!workers.empty()));
      size_t slots = 0;
      for (const auto& worker : workers) slots += worker->threads() + 1;
      const size_t limit = replies_.StartLimit(slots);
      for (const auto& worker : workers) StartOwn(worker, limit);
      if (traits_.pins.empty()) {
        for (const auto& worker : workers) HelpOthers(worker, limit);
      }
      RETURN_IF_ERROR(running_.SendRequests());
      // Only now, so that the workers are busy meanwhile.
      const size_t consumed = replies_.next();
      RETURN_IF_ERROR(replies_.ConsumeReady(consume));
      if (replies_.next() == traits_.tasks) return absl::OkStatus();
      const bool has_room = limit < traits_.tasks && replies_.next() > consumed;
      RETURN_IF_ERROR(running_.Collect(has_room ? absl::InfinitePast()
                                                : context_.clock.TimeNow() +
                                                      kLookAroundInterval));
    }
  }

 private:
  // Stalled ones are left out, unless nothing else will do.
  PoolMemberList UsableWorkers() const {
    const bool is_pinned = !traits_.pins.empty();
    PoolMemberList ready;
    PoolMemberList stalled;
    for (std::shared_ptr<PoolMember>& member : members_.List()) {
      const PoolMember::State state = member->state();
      if (state == PoolMember::State::kLeaving ||
          running_.HasRefused(*member) ||
          (is_pinned ? !member->WorksFor(context_.analyst)
                     : member->is_private())) {
        continue;
      }
      (is_pinned || state == PoolMember::State::kReady ? ready : stalled)
          .push_back(std::move(member));
    }
    return ready.empty() ? stalled : ready;
  }

  absl::Status CheckStop(bool has_workers) {
    if (replies_.received() == traits_.tasks) return absl::OkStatus();
    const absl::Time now = context_.clock.TimeNow();
    const Strings awaited = running_.Awaited();
    const bool is_staffed = has_workers || !awaited.empty();
    if (is_staffed) last_staffed_ = now;
    if (!is_staffed && !running_.refusal().ok()) return running_.refusal();
    if (traits_.has_effects && !awaited.empty() &&
        now < std::min(start_ + kEffectTimeout, context_.stop.deadline())) {
      return absl::OkStatus();
    }
    RETURN_IF_ERROR(context_.check_analyst());
    absl::Status status = context_.stop.Check();
    if (absl::IsCancelled(status)) return status;
    if (!is_staffed &&
        (!status.ok() || now - last_staffed_ >= context_.site_wait)) {
      return WithPrefix(
          absl::UnavailableError("the pool has no workers. Start one, or wait "
                                 "for one with a longer timeout."),
          traits_.line);
    }
    if (status.ok() || awaited.empty()) return status;
    return absl::DeadlineExceededError(absl::StrCat(
        status.message(), " waiting for ", absl::StrJoin(awaited, ", ")));
  }

  // With a task more than it has threads, it need not wait for the next one.
  void StartOwn(const std::shared_ptr<PoolMember>& worker, size_t limit) {
    while (running_.CountOn(*worker) <= worker->threads()) {
      const std::optional<size_t> task = queues_.Own(worker->id(), limit);
      if (!task || !running_.Start(*task, worker, /*is_stolen=*/false)) return;
      idle_since_.erase(worker->id());
    }
  }

  void HelpOthers(const std::shared_ptr<PoolMember>& worker, size_t limit) {
    while (running_.CountOn(*worker) < worker->threads() &&
           !queues_.Own(worker->id(), limit)) {
      std::optional<size_t> task = queues_.AlsoHeld(worker->id(), limit);
      if (!task) task = WorthMoving(*worker, limit);
      if (!task || !running_.Start(*task, worker, /*is_stolen=*/true)) return;
    }
  }

  std::optional<size_t> WorthMoving(const PoolMember& idle, size_t limit) {
    const absl::Duration wait =
        kLocalityWait + traits_.lineage_depth * kLocalityWaitPerRepeatedPass;
    const absl::Time now = context_.clock.TimeNow();
    if (now - idle_since_.try_emplace(idle.id(), now).first->second < wait) {
      return std::nullopt;
    }
    const std::optional<size_t> task = queues_.OfLongestQueue(limit);
    if (task || traits_.has_effects) return task;
    return running_.Straggler(idle, std::max(wait, kShortestStraggle));
  }

  PoolMembers& members_;
  const JobContext& context_;
  const PoolWork::Traits traits_;
  TaskQueues queues_;
  OrderedReplies replies_;
  RunningTasks running_;
  const absl::Time start_ = context_.clock.TimeNow();
  absl::Time last_staffed_ = start_;
  // By member, since when it has had a free thread and no task of its own.
  std::map<uint64_t, absl::Time> idle_since_;
};

}  // namespace

absl::Status RunOnPool(PoolMembers& members, PoolWork& work,
                       const JobContext& context, v1::RunReport& report,
                       ConsumeReply consume) {
  return TaskScheduler(members, work, context, report).Run(consume);
}

}  // namespace insitu
