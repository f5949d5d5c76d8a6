#include "server/coordinator/detached/detached_jobs.h"

#include <algorithm>
#include <utility>

#include "absl/log/log.h"
#include "absl/time/clock.h"
#include "common/base/errors.h"
#include "common/program/diagnostics.h"

namespace insitu {
namespace {

constexpr absl::Duration kTimeToCancel = absl::Seconds(1);
constexpr absl::Duration kPauseAfterFailedStore = absl::Seconds(1);

bool HasEnded(const v1::JobSummary& job) {
  return job.state() != v1::JOB_STATE_RUNNING;
}

absl::Status CoordinatorIsStopping() {
  return absl::UnavailableError(
      "the coordinator is stopping; detached jobs go on when it is back");
}

// Without the pairs that DetachJobRequest.checks announces.
absl::StatusOr<std::vector<Value>> CheckedResults(const Job& run,
                                                  const Strings& checks) {
  ASSIGN_OR_RETURN(std::vector<Value> values, run.results);
  if (values.size() < 2 * checks.size()) {
    return absl::InternalError("the job lacks the outputs of its checks");
  }
  const size_t count = values.size() - 2 * checks.size();
  for (size_t i = 0; i < checks.size(); ++i) {
    const auto* one = values[count + 2 * i].As<Tensor>();
    const auto* other = values[count + 2 * i + 1].As<Tensor>();
    if (one == nullptr || other == nullptr || !one->SameBits(*other)) {
      return DataError(checks[i]);
    }
  }
  values.resize(count);
  return values;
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
                           Security security)
    : store_(database), runner_(runner), security_(std::move(security)) {
  if (!database.status().ok()) return;
  absl::StatusOr<std::vector<StoredJob>> jobs = store_.Unfinished();
  if (!jobs.ok()) {
    LOG(ERROR) << "cannot resume detached jobs: " << jobs.status().message();
    return;
  }
  absl::MutexLock lock(mutex_);
  for (StoredJob& job : *jobs) {
    absl::StatusOr<JobInput> input = InputToResume(job);
    LOG_IF(INFO, input.ok()) << "resuming " << job.summary.job();
    Start(std::move(job), std::move(input));
  }
}

CertificateCheck DetachedJobs::CheckOf(const std::string& certificates) const {
  if (!security_.plaintext) {
    return [identity = security_.identity, certificates] {
      return identity->Verify(certificates).status();
    };
  }
  if (certificates.empty()) return absl::OkStatus;
  return [] {
    return absl::UnauthenticatedError(
        "the job came over TLS, which the coordinator no longer uses");
  };
}

absl::StatusOr<JobInput> DetachedJobs::InputToResume(StoredJob& job) {
  v1::JobSummary& summary = job.summary;
  if (HasEnded(summary)) return FromProto(summary.error());
  summary.set_restarts(summary.restarts() + 1);
  if (!summary.not_resumable().empty()) {
    return absl::AbortedError(absl::StrCat(
        "the coordinator restarted, and cannot resume the job, since ",
        summary.not_resumable()));
  }
  if (++job.crashes > kMaxCrashesWithoutProgress) {
    return absl::AbortedError(
        absl::StrCat("the coordinator died over ", kMaxCrashesWithoutProgress,
                     " times without the job getting any further"));
  }
  // Before anything that could be the cause of the next crash.
  const absl::Status counted = store_.Update(job);
  LOG_IF(WARNING, !counted.ok()) << counted.message();
  ASSIGN_OR_RETURN(const std::string bytes, store_.ContentOf(job.id));
  return JobInput::Parse(bytes, runner_.ModelsOf(job.analyst));
}

void DetachedJobs::Start(StoredJob stored, absl::StatusOr<JobInput> input) {
  const absl::Time deadline =
      absl::FromUnixMillis(stored.summary.deadline_ms());
  const auto run = std::make_shared<Job>(stored.summary.job(), deadline);
  run->is_detached = true;
  Live& job = live_[stored.id];
  job = {std::move(stored), run};
  if (!input.ok()) {
    run->results = input.status();
    return run->done.Notify();
  }
  job.checks = {input->request.checks().begin(), input->request.checks().end()};
  // With a timeout, a job waits for sites until then.
  v1::SubmitRequest& submit = *input->request.mutable_submit();
  submit.set_timeout_ms(
      std::max<int64_t>(1, absl::ToInt64Milliseconds(deadline - absl::Now())));
  runner_.Launch(run, {job.stored.analyst, job.stored.session}, submit,
                 std::move(input->constants), CheckOf(job.stored.certificates));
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
  Start(stored, std::move(input));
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
  SettleAll();
  ASSIGN_OR_RETURN(StoredJob job, store_.Find(analyst, name));
  BringUpToDate(job);
  return job;
}

absl::StatusOr<std::vector<v1::JobSummary>> DetachedJobs::List(
    const std::string& analyst) {
  absl::MutexLock lock(mutex_);
  SettleAll();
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
  absl::MutexLock lock(mutex_);
  ASSIGN_OR_RETURN(const StoredJob stored, Look(analyst, name));
  Outcome outcome;
  if (const auto live = live_.find(stored.id); live == live_.end()) {
    ASSIGN_OR_RETURN(const std::string bytes, store_.ContentOf(stored.id));
    ASSIGN_OR_RETURN(outcome, Outcome::Parse(bytes));
  } else if (live->second.outcome) {
    outcome = *live->second.outcome;
  } else if (is_suspended_) {
    return CoordinatorIsStopping();
  } else {
    return Found{live->second.run};
  }
  auto job = std::make_shared<Job>(name, absl::InfiniteFuture());
  job->results = std::move(outcome.results);
  job->report = std::move(outcome.report);
  job->done.Notify();
  return Found{std::move(job), /*is_final=*/true};
}

absl::StatusOr<v1::JobSummary> DetachedJobs::Cancel(const std::string& analyst,
                                                    const std::string& name) {
  std::shared_ptr<Job> run;
  {
    absl::MutexLock lock(mutex_);
    ASSIGN_OR_RETURN(StoredJob job, Look(analyst, name));
    if (!live_.contains(job.id)) return std::move(job.summary);
    run = live_[job.id].run;
  }
  run->stop.Cancel();
  runner_.EndStoppedInQueue();
  // It may be about to succeed, or to take back a folder.
  run->done.WaitForNotificationWithTimeout(kTimeToCancel);

  absl::MutexLock lock(mutex_);
  ASSIGN_OR_RETURN(StoredJob job, Look(analyst, name));
  const auto live = live_.find(job.id);
  if (live == live_.end() || live->second.run != run) {
    return std::move(job.summary);
  }
  if (!live->second.outcome) live->second.outcome = {run->stop.Check()};
  RETURN_IF_ERROR(WithPrefix(
      StoreEnd(live->second),
      "the job has stopped, but would start again with the coordinator"));
  return std::move(live_.extract(live).mapped().stored.summary);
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
  if (job.stored.crashes == 0) return;
  {
    absl::MutexLock lock(job.run->mutex);
    if (job.run->progress.done() <= job.stored.furthest_step) return;
    job.stored.furthest_step = job.run->progress.done();
  }
  job.stored.crashes = 0;
  store_.Update(job.stored).IgnoreError();  // The count then stays too high.
}

absl::Status DetachedJobs::StoreEnd(Live& job) {
  Outcome& outcome = *job.outcome;
  DescribeEnd(outcome, job.stored.summary);
  job.next_try = absl::Now() + kPauseAfterFailedStore;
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

void DetachedJobs::SettleAll() {
  std::erase_if(live_, [this](auto& entry) {
    mutex_.AssertHeld();
    Live& job = entry.second;
    const Job& run = *job.run;
    // While the coordinator stops, a failure may be its doing.
    if (!job.outcome && run.done.HasBeenNotified() &&
        (run.results.ok() || !is_suspended_)) {
      job.outcome = {CheckedResults(run, job.checks), run.report};
    }
    if (!job.outcome) NoteProgress(job);
    if (!job.outcome || absl::Now() < job.next_try) return false;
    const absl::Status stored = StoreEnd(job);
    LOG_IF_EVERY_N_SEC(WARNING, !stored.ok(), 60)
        << "cannot store the end of " << run.id << ": " << stored.message();
    return stored.ok();
  });
}

void DetachedJobs::Settle() {
  absl::MutexLock lock(mutex_);
  SettleAll();
}

void DetachedJobs::Suspend() {
  absl::MutexLock lock(mutex_);
  for (auto& [id, job] : live_) job.next_try = absl::InfinitePast();
  SettleAll();
  if (std::exchange(is_suspended_, true)) return;
  for (auto& [id, job] : live_) job.run->stop.Cancel();
  store_.ForgiveCrashes().IgnoreError();  // The count then stays too high.
}

}  // namespace insitu
