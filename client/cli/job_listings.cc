#include "client/cli/job_listings.h"

#include <iostream>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "client/cli/progress_line.h"
#include "client/cli/text.h"
#include "common/base/errors.h"

namespace insitu::cli {
namespace {

std::string JobTimeText(int64_t unix_ms) {
  if (unix_ms == 0) return "";
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromUnixMillis(unix_ms),
                          absl::UTCTimeZone());
}

std::string WorkOf(const v1::JobSummary& job) {
  const std::string work =
      job.procedure().empty() ? "program" : job.procedure();
  return job.line().empty() ? work : absl::StrCat(work, " at ", job.line());
}

std::string ProgressOf(const v1::JobSummary& job) {
  if (!job.has_progress()) return "";
  const v1::Progress& now = job.progress();
  return ProgressText(
      {now.step(), static_cast<int>(now.done()), static_cast<int>(now.most())});
}

std::string RestartWarning(const v1::JobSummary& job) {
  if (job.not_resumable().empty() || job.state() != v1::JOB_STATE_RUNNING)
    return "";
  return "a restart of the coordinator would fail the job, since " +
         job.not_resumable();
}

}  // namespace

std::string JobStateText(const v1::JobSummary& job) {
  if (job.state() == v1::JOB_STATE_RUNNING) return "running";
  if (job.state() == v1::JOB_STATE_SUCCEEDED) return "succeeded";
  return job.cancelled() ? "cancelled" : "failed";
}

std::string JobsTable(const v1::ListJobsResponse& list) {
  std::vector<Row> rows = {{"JOB", "STATE", "SUBMITTED", "WORK", "PROGRESS"}};
  for (const v1::JobSummary& job : list.jobs()) {
    rows.push_back({job.job(), JobStateText(job),
                    JobTimeText(job.submitted_ms()), WorkOf(job),
                    ProgressOf(job)});
  }
  return Tabulate(std::move(rows));
}

std::string JobText(const v1::JobSummary& job) {
  std::string text;
  auto add = [&](std::string_view label, std::string_view value) {
    if (value.empty()) return;
    absl::StrAppendFormat(&text, "%-11s%s\n", label, PrintableError(value));
  };
  add("Job", job.job());
  add("State", JobStateText(job));
  add("Work", WorkOf(job));
  add("Progress", ProgressOf(job));
  add("Submitted", JobTimeText(job.submitted_ms()));
  add("Ended", JobTimeText(job.ended_ms()));
  if (job.ended_ms() == 0) add("Deadline", JobTimeText(job.deadline_ms()));
  if (job.restarts() > 0) add("Restarts", absl::StrCat(job.restarts()));
  if (job.state() == v1::JOB_STATE_SUCCEEDED) {
    add("Results", absl::StrJoin(job.result_names(), ", "));
  }
  add("Warning", RestartWarning(job));
  add("Error", job.error().message());
  return text;
}

absl::Status PrintDetached(const absl::StatusOr<v1::JobSummary>& job,
                           bool json) {
  RETURN_IF_ERROR(job.status());
  if (const std::string warning = RestartWarning(*job); !warning.empty()) {
    std::cerr << "insitu: warning: " << Printable(warning) << '\n';
  }
  return json ? PrintJson(*job) : Print(Printable(job->job()) + "\n");
}

}  // namespace insitu::cli
