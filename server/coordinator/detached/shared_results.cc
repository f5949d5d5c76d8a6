#include "server/coordinator/detached/shared_results.h"

#include <utility>

#include "common/base/errors.h"

namespace insitu {

std::shared_ptr<Job> JobThatEndedIn(Outcome outcome, const std::string& name) {
  auto job = std::make_shared<Job>(name, absl::InfiniteFuture());
  job->results = std::move(outcome.results);
  job->report = std::move(outcome.report);
  job->done.Notify();
  return job;
}

absl::StatusOr<std::shared_ptr<Job>> SharedResults::Read(
    const StoredJob& ended) {
  std::shared_ptr<Held> held;
  {
    absl::MutexLock lock(mutex_);
    std::erase_if(held_,
                  [](const auto& each) { return each.second.expired(); });
    held = held_[ended.id].lock();
    if (held == nullptr) held_[ended.id] = held = std::make_shared<Held>();
  }
  absl::MutexLock lock(held->mutex);
  if (held->job == nullptr) {
    ASSIGN_OR_RETURN(const std::string bytes, store_.ContentOf(ended.id));
    ASSIGN_OR_RETURN(Outcome outcome, Outcome::Parse(bytes));
    held->job = JobThatEndedIn(std::move(outcome), ended.summary.job());
  }
  return std::shared_ptr<Job>(held, held->job.get());
}

}  // namespace insitu
