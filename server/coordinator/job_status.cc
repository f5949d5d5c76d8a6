#include "server/coordinator/job_status.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "common/base/errors.h"
#include "common/net/endpoints.h"
#include "common/net/value_streams.h"
#include "common/program/diagnostics.h"

namespace insitu {
namespace {

constexpr absl::Duration kProgressInterval = absl::Milliseconds(100);

bool IsPaused(const Job& job) {
  absl::MutexLock lock(job.mutex);
  return job.pause.has_value();
}

// Returns whether the job ended before `until`, before the caller left, and
// without being seen at a breakpoint.
absl::StatusOr<bool> WaitForJob(Job& job, const Watcher& watcher,
                                absl::Time until) {
  ++job.watchers;
  const absl::Cleanup leave = [&job] { --job.watchers; };
  while (true) {
    const bool ended = job.done.WaitForNotificationWithDeadline(
        std::min(until, absl::Now() + kCallerCheckInterval));
    RETURN_IF_ERROR(watcher.check());
    if (ended || absl::Now() >= until || watcher.call.IsCancelled() ||
        IsPaused(job)) {
      return ended;
    }
  }
}

// The status of a job that is done; `writer` is left with the results' chunks.
void DescribeOutcome(const Job& job, ValueWriter& writer, v1::JobStatus& out) {
  out.set_job(job.id);
  *out.mutable_report() = job.report;
  const absl::Status status =
      job.results.ok() ? writer.AddAll(*job.results, *out.mutable_results())
                       : job.results.status();
  out.set_state(status.ok() ? v1::JOB_STATE_SUCCEEDED : v1::JOB_STATE_FAILED);
  if (status.ok()) return;
  writer = ValueWriter();
  out.clear_results();
  *out.mutable_error() = ToProto(status);
}

void DescribeRunning(const Job& job, v1::JobStatus& out) {
  out.set_job(job.id);
  out.set_state(v1::JOB_STATE_RUNNING);
  absl::MutexLock lock(job.mutex);
  if (!job.progress.step().empty()) *out.mutable_progress() = job.progress;
  if (job.pause) *out.mutable_pause() = *job.pause;
}

}  // namespace

absl::Status AwaitJob(Job& job, const Watcher& watcher, absl::Duration patience,
                      v1::JobStatus& status) {
  ASSIGN_OR_RETURN(const bool ended,
                   WaitForJob(job, watcher, absl::Now() + patience));
  if (!ended) {
    DescribeRunning(job, status);
    return absl::OkStatus();
  }
  ValueWriter writer;
  DescribeOutcome(job, writer, status);
  if (!writer.has_chunks()) job.delivered = true;
  return absl::OkStatus();
}

absl::Status StreamProgress(Job& job, const Watcher& watcher,
                            grpc::ServerWriter<v1::WatchResponse>& stream) {
  std::string written;
  for (bool ended = job.done.HasBeenNotified(); !ended;) {
    v1::WatchResponse response;
    DescribeRunning(job, *response.mutable_status());
    const std::string status = response.SerializeAsString();
    if ((status != written && !stream.Write(response)) ||
        watcher.call.IsCancelled()) {
      return absl::CancelledError("the caller left");
    }
    written = status;
    ASSIGN_OR_RETURN(ended,
                     WaitForJob(job, watcher, absl::Now() + kProgressInterval));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> StreamJob(Job& job, const Watcher& watcher,
                               grpc::ServerWriter<v1::WatchResponse>& stream) {
  v1::WatchResponse response;
  RETURN_IF_ERROR(StreamProgress(job, watcher, stream));
  ValueWriter writer;
  DescribeOutcome(job, writer, *response.mutable_status());
  const bool is_large = writer.has_chunks();
  RETURN_IF_ERROR(WriteValues(response, writer, stream));
  job.delivered = true;
  return is_large;
}

}  // namespace insitu
