#ifndef SERVER_COORDINATOR_STATUS_JOB_BOARD_H_
#define SERVER_COORDINATOR_STATUS_JOB_BOARD_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "insitu/v1/model.pb.h"
#include "server/coordinator/sessions.h"
#include "server/coordinator/status/job_record.h"
#include "server/coordinator/status/job_reports.h"

namespace insitu {

// What the coordinator has been doing since it started: all open jobs, and the
// latest of the ended ones, of the refusals and of the models. Thread-safe.
class JobBoard {
 public:
  static constexpr size_t kEndedJobsKept = 100;
  static constexpr size_t kRefusalsKept = 100;
  static constexpr size_t kModelsKept = 100;

  using Records = std::vector<std::shared_ptr<const JobRecord>>;
  struct Refusal {
    std::string job;
    std::string analyst;
    JobRecord::Refusal what;
  };
  struct LoadedModel {
    std::string sha256;
    std::string analyst;
    uint64_t bytes = 0;
    std::string producer;
    std::string inputs;
    std::string outputs;
    absl::Time loaded;
    int64_t jobs = 0;
  };

  // Gives the job its record, which starts now.
  void Open(const std::shared_ptr<Job>& job, JobRecord::Heading heading);
  // Also logs and counts it. `state` stands in for the outcome's name.
  void Close(const std::shared_ptr<JobRecord>& record,
             const absl::Status& outcome, const v1::RunReport& report,
             const char* state = nullptr);
  void NoteModel(const std::string& analyst, const v1::ModelMetadata& model);
  void NoteUseOfModels(const std::string& analyst, const v1::Program& program);

  // In no order.
  Records OpenJobs() const;
  // These have the newest first.
  Records EndedJobs() const;
  std::deque<Refusal> Refusals() const;
  std::deque<LoadedModel> Models() const;

 private:
  JobReports reports_;
  mutable absl::Mutex mutex_;
  std::set<std::shared_ptr<JobRecord>> open_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::shared_ptr<JobRecord>> ended_ ABSL_GUARDED_BY(mutex_);
  std::deque<Refusal> refusals_ ABSL_GUARDED_BY(mutex_);
  std::deque<LoadedModel> models_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_STATUS_JOB_BOARD_H_
