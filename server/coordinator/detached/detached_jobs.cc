#include "server/coordinator/detached/detached_jobs.h"

#include <algorithm>
#include <utility>

#include "absl/log/log.h"
#include "absl/time/clock.h"
#include "common/base/errors.h"
#include "common/program/diagnostics.h"
#include "server/coordinator/detached/detached_run.h"

namespace insitu {
namespace {

constexpr absl::Duration kTimeToCancel = absl::Seconds(1);
constexpr absl::Duration kTimeToTakeBackWrite = absl::Seconds(20);
// A failed write takes at most this share of the time until the next.
constexpr double kShareOfFailedStores = 0.05;
constexpr absl::Duration kPauseAfterFailedStore = absl::Seconds(1);

bool HasEnded(const v1::JobSummary& job) {
  return job.state() != v1::JOB_STATE_RUNNING;
}

absl::Status CoordinatorIsStopping() {
  return absl::UnavailableError(
      "the coordinator is stopping; detached jobs go on when it is back");
}

absl::Status CheckResumable(const StoredJob& job) {
  if (HasEnded(job.summary)) return FromProto(job.summary.error());
  if (!job.summary.not_resumable().empty()) {
    return absl::AbortedError(absl::StrCat(
        "the coordinator restarted, and cannot resume the job, since ",
        job.summary.not_resumable()));
  }
  if (job.fruitless_starts > DetachedJobs::kMaxCrashesWithoutProgress) {
    return absl::AbortedError(absl::StrCat(
        "the coordinator died over ", DetachedJobs::kMaxCrashesWithoutProgress,
        " times without the job getting any further"));
  }
  return absl::OkStatus();
}

void DescribeEnd(const Outcome& outcome, v1::JobSummary& summary) {
  if (!HasEnded(summary)) summary.set_ended_ms(absl::ToUnixMillis(absl::Now()));
  const absl::Status& status = outcome.results.status();
  summary.set_state(status.ok() ? v1::JOB_STATE_SUCCEEDED
                                : v1::JOB_STATE_FAILED);
  summary.set_cancelled(absl::IsCancelled(status));
  if (!status.ok()) {
    *summary.mutable_error() = ToProto(status);
  } else if (outcome.report.has_procedure()) {
    *summary.mutable_result_names() = outcome.report.procedure().result_names();
  }
}

}  // namespace

DetachedJobs::DetachedJobs(Database& database, JobRunner& runner,
                           WorkGate& work, Security security)
    : store_(database),
      results_(store_),
      runner_(runner),
      work_(work),
      security_(std::move(security)),
      threads_(kMaxRunning + kSpareRunning, kMaxRunning + kSpareRunning) {
  if (!database.status().ok()) return;
  absl::StatusOr<std::vector<StoredJob>> jobs = store_.Unfinished();
  if (!jobs.ok()) {
    LOG(ERROR) << "cannot resume detached jobs: " << jobs.status().message();
    return;
  }
  absl::MutexLock lock(mutex_);
  for (StoredJob& stored : *jobs) {
    const absl::Status resumable = CheckResumable(stored);
    Live& job = Adopt(std::move(stored));
    if (!resumable.ok()) job.outcome = {resumable};
  }
  SettleAll();
}

DetachedJobs::Live& DetachedJobs::Adopt(StoredJob stored) {
  const auto run = std::make_shared<Job>(
      stored.summary.job(), absl::FromUnixMillis(stored.summary.deadline_ms()));
  run->is_detached = true;
  Live& job = live_[stored.id];
  job = {std::move(stored), run};
  return job;
}

void DetachedJobs::StartDue() {
  for (auto& [id, job] : live_) {
    if (is_suspended_ || job.has_thread || job.outcome) continue;
    const std::string& analyst = job.stored.analyst;
    const size_t own = running_.count(analyst);
    if (own < kMaxRunningPerAnalyst &&
        running_.size() < kMaxRunning + (own == 0 ? kSpareRunning : 0)) {
      Start(job);
    }
  }
}

void DetachedJobs::Start(Live& job) {
  job.has_thread = true;
  StoredJob& stored = job.stored;
  running_.insert(stored.analyst);
  stored.summary.set_restarts(stored.starts++);
  // Before anything that could be the cause of the next crash.
  ++stored.fruitless_starts;
  store_.Update({&stored}).IgnoreError();
  if (stored.starts > 1) {
    const LogFields fields = {{"job", job.run->id},
                              {"analyst", stored.analyst}};
    LOG(INFO) << "job resumes";
  }
  // A coordinator that drains need not wait for what the next can resume.
  WorkGate::Ticket ticket = job.input ? work_.Continue() : nullptr;
  runner_.board().Open(job.run, {.id = job.run->id,
                                 .analyst = stored.analyst,
                                 .procedure = stored.summary.procedure(),
                                 .line = stored.summary.line(),
                                 .is_detached = true});
  threads_.Schedule([this, stored, run = job.run, ticket = std::move(ticket),
                     input = std::exchange(job.input, std::nullopt)]() mutable {
    Outcome outcome = DetachedRun{store_, runner_, security_}.Perform(
        stored, std::move(input), *run);
    absl::MutexLock lock(mutex_);
    running_.erase(running_.find(stored.analyst));
    const auto live = live_.find(stored.id);
    std::shared_ptr<StepJournal> journal = std::move(run->journal);
    // While the coordinator stops, a failure may be its doing.
    const bool is_over = outcome.results.ok() || !is_suspended_;
    runner_.board().Close(
        run->record,
        is_over ? outcome.results.status()
                : absl::CancelledError("the coordinator is stopping"),
        outcome.report, is_over ? nullptr : "suspended");
    if (live != live_.end() && !live->second.outcome && is_over) {
      live->second.outcome = std::move(outcome);
      live->second.journal = std::move(journal);
      Settle(live).IgnoreError();
    }
    run->done.Notify();
    StartDue();
  });
}

absl::StatusOr<v1::JobSummary> DetachedJobs::SentBefore(
    const SessionId& session, const std::string& name) {
  ASSIGN_OR_RETURN(StoredJob known, Look(session.analyst, name));
  if (known.session == session.name) return std::move(known.summary);
  return absl::AlreadyExistsError(absl::StrCat(
      "you already have a detached job `", name, "`, from another session"));
}

absl::StatusOr<v1::JobSummary> DetachedJobs::Detach(
    const SessionId& session, const std::string& certificates,
    const v1::DetachJobRequest& request, const StopToken& stop) {
  RETURN_IF_ERROR(Sessions::CheckName(session.name));
  RETURN_IF_ERROR(CheckDetachable(request));
  const v1::SubmitRequest& submit = request.submit();
  {
    absl::MutexLock lock(mutex_);
    auto known = SentBefore(session, submit.job());
    if (!absl::IsNotFound(known.status())) return known;
  }
  JobInput input = {request};
  ASSIGN_OR_RETURN(input.constants, runner_.TakeConstants(session, submit));
  RETURN_IF_ERROR(runner_.Check(session, submit, input.constants, stop));
  StoredJob stored = {.analyst = session.analyst,
                      .session = session.name,
                      .certificates = certificates};
  ASSIGN_OR_RETURN(stored.summary, SummaryOf(input));
  std::string bytes;
  if (stored.summary.not_resumable().empty()) {
    ASSIGN_OR_RETURN(bytes, input.Serialise());
  }

  absl::MutexLock lock(mutex_);
  if (is_suspended_) return CoordinatorIsStopping();
  // It may have come again meanwhile.
  auto known = SentBefore(session, submit.job());
  if (!absl::IsNotFound(known.status())) return known;
  RETURN_IF_ERROR(store_.Add(stored, bytes));
  Live& job = Adopt(stored);
  if (!stored.summary.not_resumable().empty()) job.input = std::move(input);
  StartDue();
  return std::move(stored.summary);
}

void DetachedJobs::BringUpToDate(StoredJob& job) const {
  const auto live = live_.find(job.id);
  if (live == live_.end()) return;
  job.summary = live->second.stored.summary;
  const Job& run = *live->second.run;
  absl::MutexLock lock(run.mutex);
  if (!HasEnded(job.summary) && !run.progress.step().empty()) {
    *job.summary.mutable_progress() = run.progress;
  }
}

absl::StatusOr<StoredJob> DetachedJobs::Look(const std::string& analyst,
                                             const std::string& name) {
  ASSIGN_OR_RETURN(StoredJob job, store_.Find(analyst, name));
  BringUpToDate(job);
  return job;
}

absl::StatusOr<std::vector<v1::JobSummary>> DetachedJobs::List(
    const std::string& analyst) {
  absl::MutexLock lock(mutex_);
  std::vector<v1::JobSummary> jobs;
  RETURN_IF_ERROR(store_.ForEachOf(analyst, [&](StoredJob job) {
    mutex_.AssertHeld();
    BringUpToDate(job);
    job.summary.clear_result_names();
    job.summary.clear_error();
    jobs.emplace_back().CopyFrom(job.summary);  // Without their memory.
  }));
  return jobs;
}

absl::StatusOr<v1::JobSummary> DetachedJobs::Describe(
    const std::string& analyst, const std::string& name) {
  absl::MutexLock lock(mutex_);
  ASSIGN_OR_RETURN(StoredJob job, Look(analyst, name));
  return std::move(job.summary);
}

absl::StatusOr<DetachedJobs::Found> DetachedJobs::Find(
    const std::string& analyst, const std::string& name) {
  StoredJob stored;
  {
    absl::MutexLock lock(mutex_);
    ASSIGN_OR_RETURN(stored, Look(analyst, name));
    if (const auto live = live_.find(stored.id); live != live_.end()) {
      const Live& job = live->second;
      if (job.outcome) return Found{JobThatEndedIn(*job.outcome, name), true};
      if (is_suspended_) return CoordinatorIsStopping();
      return Found{job.run};
    }
  }
  ASSIGN_OR_RETURN(std::shared_ptr<Job> ended, results_.Read(stored));
  return Found{std::move(ended), /*is_final=*/true};
}

absl::StatusOr<v1::JobSummary> DetachedJobs::Cancel(const std::string& analyst,
                                                    const std::string& name) {
  std::shared_ptr<Job> run;
  absl::Duration patience;
  {
    absl::MutexLock lock(mutex_);
    ASSIGN_OR_RETURN(StoredJob job, Look(analyst, name));
    if (!live_.contains(job.id)) return std::move(job.summary);
    run = live_[job.id].run;
    run->stop.Cancel();
    if (live_[job.id].has_thread) {
      patience = job.summary.not_resumable().empty() ? kTimeToCancel
                                                     : kTimeToTakeBackWrite;
    }
  }
  // It may be about to succeed.
  run->done.WaitForNotificationWithTimeout(patience);

  absl::MutexLock lock(mutex_);
  ASSIGN_OR_RETURN(StoredJob job, Look(analyst, name));
  const auto live = live_.find(job.id);
  if (live != live_.end() && live->second.run == run) {
    if (!live->second.outcome) live->second.outcome = {run->stop.Check()};
    RETURN_IF_ERROR(WithPrefix(
        Settle(live),
        "the job has stopped, but would start again with the coordinator"));
    ASSIGN_OR_RETURN(job, Look(analyst, name));
  }
  return std::move(job.summary);
}

absl::Status DetachedJobs::Remove(const std::string& analyst,
                                  const std::string& name) {
  absl::MutexLock lock(mutex_);
  ASSIGN_OR_RETURN(const StoredJob job, Look(analyst, name));
  if (!HasEnded(job.summary)) {
    return PlanError("the job is still running; cancel it first");
  }
  RETURN_IF_ERROR(store_.Remove(job.id));
  live_.erase(job.id);
  return absl::OkStatus();
}

void DetachedJobs::NoteProgress(Live& job) {
  if (job.stored.fruitless_starts <= 1) return;
  {
    absl::MutexLock lock(job.run->mutex);
    if (job.run->progress.done() <= job.stored.furthest_step) return;
    job.stored.furthest_step = job.run->progress.done();
  }
  job.stored.fruitless_starts = 1;
  store_.Update({&job.stored}).IgnoreError();  // The count then stays too high.
}

absl::Status DetachedJobs::StoreEnd(Live& job) {
  Outcome& outcome = *job.outcome;
  DescribeEnd(outcome, job.stored.summary);
  ASSIGN_OR_RETURN(const int64_t room, store_.RoomFor(job.stored));
  const int64_t most = std::clamp<int64_t>(room, 0, kMaxStoredBytes);
  absl::StatusOr<std::string> bytes = outcome.Serialise(most);
  if (!bytes.ok()) {
    outcome.results = absl::Status(
        bytes.status().code(),
        absl::StrCat(bytes.status().message(), "; this detached job had ",
                     most >> 20, " MiB for them"));
    DescribeEnd(outcome, job.stored.summary);
    ASSIGN_OR_RETURN(bytes, outcome.Serialise(most));
  }
  return store_.End(job.stored, *bytes);
}

void DetachedJobs::AnnounceEnd(Live& job) {
  job.input.reset();
  DescribeEnd(*job.outcome, job.stored.summary);
  if (!job.run->done.HasBeenNotified()) job.run->done.Notify();
}

absl::Status DetachedJobs::Settle(LiveJobs::iterator live) {
  Live& job = live->second;
  const absl::Time start = absl::Now();
  absl::Status stored = StoreEnd(job);
  if (!job.has_thread) AnnounceEnd(job);
  if (stored.ok()) {
    live_.erase(live);
    return stored;
  }
  LOG_EVERY_N_SEC(WARNING, 60)
      << "cannot store the end of " << job.run->id << ": " << stored.message();
  const absl::Time now = absl::Now();
  next_store_ = now + std::max(kPauseAfterFailedStore,
                               (now - start) / kShareOfFailedStores);
  return stored;
}

void DetachedJobs::SettleAll() {
  for (auto next = live_.begin(); next != live_.end() && !is_suspended_;) {
    const auto live = next++;
    Live& job = live->second;
    if (!job.outcome && !job.has_thread) {
      if (const absl::Status stop = job.run->stop.Check(); !stop.ok()) {
        job.outcome = {absl::Status(
            stop.code(),
            absl::StrCat(stop.message(), " in the coordinator's queue"))};
      }
    }
    if (!job.outcome) {
      NoteProgress(job);
    } else if (absl::Now() >= next_store_) {
      Settle(live).IgnoreError();
    } else if (!job.has_thread) {
      AnnounceEnd(job);
    }
  }
  StartDue();
}

void DetachedJobs::Sweep() {
  absl::MutexLock lock(mutex_);
  SettleAll();
}

void DetachedJobs::Suspend() {
  absl::MutexLock lock(mutex_);
  if (std::exchange(is_suspended_, true)) return;
  std::vector<const StoredJob*> interrupted;
  for (auto& [id, job] : live_) {
    if (!job.has_thread || job.outcome) continue;
    job.run->stop.Cancel();
    --job.stored.fruitless_starts;
    interrupted.push_back(&job.stored);
  }
  if (!interrupted.empty()) store_.Update(interrupted).IgnoreError();
}

}  // namespace insitu
