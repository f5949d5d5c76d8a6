#include "server/coordinator/debug/pause_desk.h"

#include "absl/time/clock.h"
#include "common/base/errors.h"
#include "common/program/diagnostics.h"

namespace insitu {
namespace {

// Neither a job's end nor its cancellation takes the mutex.
constexpr absl::Duration kDeskPollInterval = absl::Milliseconds(20);

}  // namespace

std::optional<v1::Pause> PauseDesk::pause() const {
  absl::MutexLock lock(job_->mutex);
  return job_->pause;
}

absl::Status PauseDesk::AwaitLetter(const v1::Pause& pause,
                                    const CertificateCheck& check) {
  const absl::Time give_up = absl::Now() + limit_;
  auto has_letter = [this] { return letter_ != nullptr; };
  while (true) {
    const bool came = job_->mutex.AwaitWithTimeout(absl::Condition(&has_letter),
                                                   kDeskPollInterval);
    RETURN_IF_ERROR(WithPrefix(job_->stop.Check(), pause.line()));
    RETURN_IF_ERROR(check());
    if (came) return absl::OkStatus();
    if (absl::Now() >= give_up) {
      return absl::DeadlineExceededError(absl::StrCat(
          pause.line(), ": the job paused here (", pause.reason(),
          "), and ended after ", absl::ToDoubleSeconds(limit_),
          " s without a debugger's command. Remove the breakpoint, or attach "
          "with `insitu debug` while it is paused"));
    }
  }
}

absl::StatusOr<v1::DebugRequest::Resume> PauseDesk::Pause(
    v1::Pause pause, const CertificateCheck& check, Handler handle) {
  pause.set_job(name_);
  pause.set_limit_ms(absl::ToInt64Milliseconds(limit_));
  while (true) {
    std::shared_ptr<Letter> letter;
    {
      absl::MutexLock lock(job_->mutex);
      job_->pause = pause;
      const absl::Status waited = AwaitLetter(pause, check);
      if (!waited.ok() || letter_->request.has_resume()) {
        job_->pause.reset();
        RETURN_IF_ERROR(waited);
        letter_->answer.emplace();
        return std::exchange(letter_, nullptr)->request.resume();
      }
      letter = letter_;
    }
    v1::DebugResponse answer;
    const absl::Status status = handle(letter->request, answer);
    if (!status.ok()) *answer.mutable_error() = ToProto(status);
    absl::MutexLock lock(job_->mutex);
    letter->answer = std::move(answer);
    letter_ = nullptr;
  }
}

absl::StatusOr<bool> PauseDesk::AwaitOrEnd(absl::FunctionRef<bool()> ready,
                                           const CertificateCheck& check) {
  auto is_ready = [&] { return ready(); };
  while (true) {
    const bool came = job_->mutex.AwaitWithTimeout(absl::Condition(&is_ready),
                                                   kDeskPollInterval);
    RETURN_IF_ERROR(check());
    if (came || job_->done.HasBeenNotified()) return came;
  }
}

absl::Status PauseDesk::Ask(const v1::DebugRequest& request,
                            const CertificateCheck& check,
                            v1::DebugResponse& response) {
  const bool aborts = request.resume() == v1::DebugRequest::RESUME_ABORT;
  if (request.has_resume() &&
      (request.resume() == v1::DebugRequest::RESUME_UNSPECIFIED ||
       !v1::DebugRequest::Resume_IsValid(request.resume()))) {
    return PlanError("`resume` must say how");
  }
  if (aborts) job_->stop.Cancel();
  absl::MutexLock lock(job_->mutex);
  if (!aborts && request.command_case() != v1::DebugRequest::COMMAND_NOT_SET) {
    ASSIGN_OR_RETURN(
        const bool is_free,
        AwaitOrEnd([&] { return job_->pause && letter_ == nullptr; }, check));
    const auto letter = std::make_shared<Letter>(request);
    if (is_free) letter_ = letter;
    RETURN_IF_ERROR(
        AwaitOrEnd([&] { return letter->answer.has_value(); }, check).status());
    response = letter->answer.value_or(v1::DebugResponse());
  }
  ASSIGN_OR_RETURN(const bool is_paused,
                   AwaitOrEnd([&] { return job_->pause && !aborts; }, check));
  if (is_paused) {
    *response.mutable_pause() = job_->pause.value_or(v1::Pause());
  } else if (!job_->results.ok()) {
    *response.mutable_job_error() = ToProto(job_->results.status());
  }
  return absl::OkStatus();
}

}  // namespace insitu
