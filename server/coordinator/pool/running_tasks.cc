#include "server/coordinator/pool/running_tasks.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "server/coordinator/profile/job_profiler.h"

namespace insitu {
namespace {

constexpr size_t kMaxDeaths = 3;
constexpr int kStragglerFactor = 4;
constexpr size_t kDurationsKept = 64;

}  // namespace

RunningTasks::RunningTasks(PoolWork& work, const PoolWork::Traits& traits,
                           const JobContext& context, v1::RunReport& report,
                           TaskQueues& queues, OrderedReplies& replies)
    : work_(work),
      traits_(traits),
      context_(context),
      report_(report),
      queues_(queues),
      replies_(replies) {}

RunningTasks::~RunningTasks() {
  for (auto& [id, seat] : seats_) {
    for (const auto& [task, running] : seat.tries) {
      if (running.request) seat.member->Cancel(*running.request);
    }
  }
}

int RunningTasks::CountOn(const PoolMember& member) const {
  const auto seat = seats_.find(member.id());
  return seat == seats_.end() ? 0 : static_cast<int>(seat->second.tries.size());
}

Strings RunningTasks::Awaited() const {
  Strings names;
  for (const auto& [id, seat] : seats_) {
    if (std::ranges::any_of(seat.tries, [](const auto& entry) {
          return entry.second.request.has_value();
        })) {
      names.push_back(seat.member->name());
    }
  }
  return names;
}

absl::Duration RunningTasks::MedianDuration() {
  if (durations_.empty()) return traits_.assumed_duration;
  std::vector<absl::Duration> sorted = durations_;
  const auto middle = sorted.begin() + std::ssize(sorted) / 2;
  std::ranges::nth_element(sorted, middle);
  return *middle;
}

std::optional<size_t> RunningTasks::Straggler(const PoolMember& idle,
                                              absl::Duration at_least) {
  const absl::Time late_before =
      context_.clock.TimeNow() -
      std::max(at_least, kStragglerFactor * MedianDuration());
  struct Tries {
    size_t count = 0;
    bool are_late = true;
  };
  std::map<size_t, Tries> by_task;
  for (const auto& [id, seat] : seats_) {
    if (seat.tries.empty()) continue;
    const bool is_stalled = seat.member->state() == PoolMember::State::kStalled;
    for (const auto& [task, running] : seat.tries) {
      Tries& tries = by_task[task];
      ++tries.count;
      tries.are_late &= id != idle.id() &&
                        (is_stalled || running.last_progress < late_before);
    }
  }
  for (const auto& [task, tries] : by_task) {
    // It may be late because it is about to bring its workers down.
    const auto died = deaths_.find(task);
    const size_t deaths = died == deaths_.end() ? 0 : died->second.size();
    if (tries.are_late && tries.count + deaths < kMaxDeaths) return task;
  }
  return std::nullopt;
}

bool RunningTasks::Start(size_t task, const std::shared_ptr<PoolMember>& member,
                         bool is_stolen) {
  Seat& seat = seats_[member->id()];
  seat.member = member;
  const bool is_suspect = deaths_.contains(task);
  if (!seat.tries.empty() &&
      (is_suspect || seat.tries.begin()->second.is_alone)) {
    return false;
  }
  queues_.Remove(task);
  seat.tries[task] = {.attempt = work_.Begin(task, *member),
                      .last_progress = context_.clock.TimeNow(),
                      .is_stolen = is_stolen,
                      .is_alone = is_suspect};
  return true;
}

absl::Status RunningTasks::SendRequests() {
  for (auto& [id, seat] : seats_) {
    for (auto entry = seat.tries.begin(); entry != seat.tries.end();) {
      auto& [task, running] = *entry++;
      if (running.request) continue;
      if (seat.member->state() == PoolMember::State::kLeaving) {
        Drop(seat, task);
      } else {
        RETURN_IF_ERROR(Send(*seat.member, task, running));
      }
    }
  }
  return absl::OkStatus();
}

absl::Status RunningTasks::Send(PoolMember& member, size_t task, Try& running) {
  if (running.is_alone && running.reservation == nullptr) {
    running.reservation = member.Reserve();
    if (running.reservation == nullptr) return absl::OkStatus();
  }
  if (!member.Admits(running.reservation)) return absl::OkStatus();
  ASSIGN_OR_RETURN(std::optional<MemberRequest> request,
                   running.attempt->Next());
  if (!request) return absl::OkStatus();
  request->proto.set_analyst(context_.analyst);
  if (request->proto.has_task()) {
    request->proto.mutable_task()->set_job_id(context_.id);
  }
  request->proto.set_device(context_.device);
  // A second late, so that the job's own timeout is the one that is reported.
  request->proto.set_deadline_ms(
      absl::ToInt64Milliseconds(absl::Seconds(1) + (context_.stop.deadline() -
                                                    context_.clock.TimeNow())));
  if (context_.profiler != nullptr) {
    request->proto.set_profile(true);
    context_.profiler->costs_on_pool().Sending(member.name(), *request,
                                               context_.clock.TimeNow());
  }
  const int64_t partition_bytes = request->partition_bytes;
  const int64_t broadcast_bytes = request->broadcast_bytes;
  ASSIGN_OR_RETURN(
      running.request,
      member.Send(*std::move(request),
                  [mailbox = mailbox_, id = member.id(),
                   task](absl::StatusOr<MemberReply> reply) {
                    absl::MutexLock lock(mailbox->mutex);
                    mailbox->letters.push_back({id, task, std::move(reply)});
                  }));
  if (!running.request) return absl::OkStatus();
  v1::PoolWorkerReport& report = ReportOf(member);
  report.set_partition_bytes_sent(report.partition_bytes_sent() +
                                  partition_bytes);
  report.set_broadcast_bytes_sent(report.broadcast_bytes_sent() +
                                  broadcast_bytes);
  return absl::OkStatus();
}

absl::Status RunningTasks::Collect(absl::Time until) {
  std::vector<Mailbox::Letter> letters;
  {
    auto has_mail = [this]() ABSL_SHARED_LOCKS_REQUIRED(mailbox_->mutex) {
      return !mailbox_->letters.empty();
    };
    absl::MutexLock lock(mailbox_->mutex);
    context_.clock.AwaitWithDeadline(&mailbox_->mutex,
                                     absl::Condition(&has_mail), until);
    letters.swap(mailbox_->letters);
  }
  for (Mailbox::Letter& letter : letters) {
    RETURN_IF_ERROR(Handle(std::move(letter)));
  }
  return absl::OkStatus();
}

absl::Status RunningTasks::Handle(Mailbox::Letter letter) {
  Seat& seat = seats_.at(letter.member);
  const auto entry = seat.tries.find(letter.task);
  if (entry == seat.tries.end()) return absl::OkStatus();  // Another has won.
  Try& running = entry->second;
  running.request.reset();
  if (!letter.reply.ok()) {
    Drop(seat, letter.task);
    if (seat.member->is_draining()) return absl::OkStatus();
    return NoteDeath(letter.task, *seat.member, letter.reply.status());
  }
  const absl::StatusOr<TaskAttempt::Progress> taken =
      running.attempt->Take(*letter.reply);
  if (traits_.pins.empty() && IsRefusalOfPath(taken.status())) {
    refusers_.insert(letter.member);
    refusal_.Update(taken.status());
    Drop(seat, letter.task);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const TaskAttempt::Progress progress, taken);
  const absl::Time now = context_.clock.TimeNow();
  const absl::Duration duration =
      now - std::exchange(running.last_progress, now);
  v1::PoolWorkerReport& report = ReportOf(*seat.member);
  if (progress == TaskAttempt::Progress::kRecomputed) {
    report.set_recomputed(report.recomputed() + 1);
  }
  if (progress != TaskAttempt::Progress::kDone) return absl::OkStatus();
  if (context_.on_gpu_use) {
    const internal::PoolReply& reply = letter.reply->proto;
    RETURN_IF_ERROR(context_.on_gpu_use(
        seat.member->name(), reply.has_gpu() ? &reply.gpu() : nullptr));
  }
  report.set_partitions(report.partitions() + 1);
  if (running.is_stolen) report.set_stolen(report.stolen() + 1);
  if (durations_.size() < kDurationsKept) durations_.emplace_back();
  durations_[done_++ % kDurationsKept] = duration;
  if (context_.profiler != nullptr) {
    context_.profiler->costs_on_pool().Done(
        seat.member->name(), {letter.task, now - duration, now}, *letter.reply);
  }
  CancelEverywhere(letter.task);
  replies_.Add(letter.task, *std::move(letter.reply));
  return absl::OkStatus();
}

absl::Status RunningTasks::NoteDeath(size_t task, const PoolMember& member,
                                     const absl::Status& reason) {
  Strings& workers = deaths_[task];
  workers.push_back(member.name());
  if (workers.size() < kMaxDeaths) return absl::OkStatus();
  return WithPrefix(
      DataError(work_.Describe(task), " was running on each of ", kMaxDeaths,
                " pool workers when it was lost (",
                absl::StrJoin(workers, ", "),
                "), and is not tried again. It may need more memory than they "
                "have; see their logs. On ",
                member.name(), ", ", reason.message(), "."),
      traits_.line);
}

void RunningTasks::Drop(Seat& seat, size_t task) {
  seat.tries.erase(task);
  if (std::ranges::none_of(seats_, [task](const auto& entry) {
        return entry.second.tries.contains(task);
      })) {
    queues_.Add(task);
  }
}

void RunningTasks::CancelEverywhere(size_t task) {
  for (auto& [id, seat] : seats_) {
    const auto entry = seat.tries.extract(task);
    if (!entry.empty() && entry.mapped().request) {
      seat.member->Cancel(*entry.mapped().request);
    }
  }
}

v1::PoolWorkerReport& RunningTasks::ReportOf(const PoolMember& member) {
  auto& workers = *report_.mutable_pool();
  const auto found = std::partition_point(
      workers.begin(), workers.end(), [&](const v1::PoolWorkerReport& worker) {
        return worker.name() < member.name();
      });
  if (found != workers.end() && found->name() == member.name()) return *found;
  const int position = static_cast<int>(found - workers.begin());
  workers.Add()->set_name(member.name());
  for (int i = workers.size() - 1; i > position; --i) {
    workers.SwapElements(i, i - 1);
  }
  return workers[position];
}

}  // namespace insitu
