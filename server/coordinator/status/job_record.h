#ifndef SERVER_COORDINATOR_STATUS_JOB_RECORD_H_
#define SERVER_COORDINATOR_STATUS_JOB_RECORD_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "insitu/v1/coordinator.pb.h"
#include "server/coordinator/status/kept_plan.h"

namespace insitu {

struct Job;

// Cuts a peer's text to a size that a record may keep.
std::string Shortened(std::string_view text);

// What the operator may see of one job, while it runs and afterwards. It holds
// none of the job's arrays or results, and its size is bounded. Thread-safe.
class JobRecord {
 public:
  static constexpr size_t kMaxSpans = 500;
  static constexpr size_t kMaxPlans = 16;
  static constexpr size_t kMaxRefusals = 1024;

  struct Heading {
    std::string id;
    std::string analyst;
    std::string procedure;  // Empty for a program.
    std::string line;
    bool is_detached = false;
    absl::Time submitted;
  };
  struct Summary {
    // "queued", "running", "paused", or how it ended.
    std::string state = "queued";
    std::optional<absl::Time> ended;
    // Counts a procedure's steps while it runs, and otherwise round trips.
    v1::Progress progress;
    std::string error;
  };
  struct Span {
    const char* kind;   // "plan", "local", "site", "offline" or "pool".
    std::string place;  // A site; otherwise empty.
    std::string step;
    absl::Time start;
    std::optional<absl::Time> end;
  };
  struct Refusal {
    absl::Time time;
    std::string site;
    std::string rule;
    std::string message;
  };
  struct Details {
    std::deque<Span> spans;  // The latest.
    size_t earlier_spans = 0;
    std::vector<KeptPlan> plans;  // The first.
    bool has_more_plans = false;
    // By site, once it has ended.
    std::vector<std::pair<std::string, uint64_t>> bytes_released;
  };

  JobRecord(Heading heading, std::weak_ptr<const Job> job)
      : heading_(std::move(heading)), job_(std::move(job)) {}

  void NoteProgress(const v1::Progress& progress);
  // These two are a program's progress.
  void NotePlan(const std::shared_ptr<const Plan>& plan,
                const v1::Program& program);
  void NoteRounds(uint32_t done);
  void NoteRefusal(const std::string& site, std::string_view rule,
                   std::string_view message);
  // Returns the refusals, which it then no longer has.
  std::vector<Refusal> End(std::string state, const absl::Status& outcome,
                           const v1::RunReport& report);

  const Heading& heading() const { return heading_; }
  Summary summary() const;
  Details details() const;

 private:
  friend class TimelineSpan;

  const Heading heading_;
  const std::weak_ptr<const Job> job_;
  mutable absl::Mutex mutex_;
  Summary summary_ ABSL_GUARDED_BY(mutex_);
  Details details_ ABSL_GUARDED_BY(mutex_);
  std::vector<Refusal> refusals_ ABSL_GUARDED_BY(mutex_);
};

// A part of a job's timeline, which lasts as long as this does.
class TimelineSpan {
 public:
  // `record` may be null, and must outlive it otherwise.
  TimelineSpan(JobRecord* record, const char* kind,
               const std::string& place = "");
  ~TimelineSpan();

  TimelineSpan(const TimelineSpan&) = delete;
  TimelineSpan& operator=(const TimelineSpan&) = delete;

 private:
  JobRecord* const record_;
  size_t number_ = 0;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_STATUS_JOB_RECORD_H_
