#include "server/coordinator/status/job_record.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "server/coordinator/planner.h"
#include "server/coordinator/sessions.h"

namespace insitu {

std::string Shortened(std::string_view text) {
  constexpr size_t kMaxBytes = 2000;
  return absl::StrCat(text.substr(0, kMaxBytes),
                      text.size() > kMaxBytes ? "..." : "");
}

void JobRecord::NoteProgress(const v1::Progress& progress) {
  absl::MutexLock lock(mutex_);
  summary_.progress = progress;
  summary_.progress.set_step(Shortened(progress.step()));
}

void JobRecord::NotePlan(const std::shared_ptr<const Plan>& plan,
                         const v1::Program& program) {
  absl::MutexLock lock(mutex_);
  if (heading_.procedure.empty()) {
    summary_.progress.set_most(summary_.progress.done() + plan->round_trips());
  }
  if (std::ranges::any_of(details_.plans, [&](const KeptPlan& kept) {
        return kept.IsOf(*plan);
      })) {
    return;
  }
  if (details_.plans.size() == kMaxPlans) {
    details_.has_more_plans = true;
  } else {
    details_.plans.emplace_back(summary_.progress.step(), plan, program);
  }
}

void JobRecord::NoteRounds(uint32_t done) {
  absl::MutexLock lock(mutex_);
  if (heading_.procedure.empty()) summary_.progress.set_done(done);
}

void JobRecord::NoteRefusal(const std::string& site, std::string_view rule,
                            std::string_view message) {
  absl::MutexLock lock(mutex_);
  if (refusals_.size() == kMaxRefusals) return;
  refusals_.push_back({absl::Now(), site, Shortened(rule), Shortened(message)});
}

std::vector<JobRecord::Refusal> JobRecord::End(std::string state,
                                               const absl::Status& outcome,
                                               const v1::RunReport& report) {
  absl::MutexLock lock(mutex_);
  summary_.state = std::move(state);
  summary_.ended = absl::Now();
  summary_.error = Shortened(outcome.message());
  for (KeptPlan& plan : details_.plans) plan.Release();
  summary_.progress.Clear();
  summary_.progress.set_done(report.rounds());
  for (const v1::SiteReport& site : report.sites()) {
    details_.bytes_released.emplace_back(site.name(), site.bytes_released());
  }
  return std::exchange(refusals_, {});
}

JobRecord::Summary JobRecord::summary() const {
  bool is_paused = false;
  if (const std::shared_ptr<const Job> job = job_.lock()) {
    absl::MutexLock lock(job->mutex);
    is_paused = job->pause.has_value();
  }
  absl::MutexLock lock(mutex_);
  Summary summary = summary_;
  if (is_paused && !summary.ended) summary.state = "paused";
  return summary;
}

JobRecord::Details JobRecord::details() const {
  absl::MutexLock lock(mutex_);
  return details_;
}

TimelineSpan::TimelineSpan(JobRecord* record, const char* kind,
                           const std::string& place)
    : record_(record) {
  if (record == nullptr) return;
  absl::MutexLock lock(record->mutex_);
  // Whatever a job does first is a span.
  if (!record->summary_.ended) record->summary_.state = "running";
  JobRecord::Details& details = record->details_;
  if (details.spans.size() == JobRecord::kMaxSpans) {
    details.spans.pop_front();
    ++details.earlier_spans;
  }
  number_ = details.earlier_spans + details.spans.size();
  details.spans.push_back(
      {kind, place, record->summary_.progress.step(), absl::Now()});
}

TimelineSpan::~TimelineSpan() {
  if (record_ == nullptr) return;
  absl::MutexLock lock(record_->mutex_);
  JobRecord::Details& details = record_->details_;
  if (number_ < details.earlier_spans) return;
  details.spans[number_ - details.earlier_spans].end = absl::Now();
}

}  // namespace insitu
