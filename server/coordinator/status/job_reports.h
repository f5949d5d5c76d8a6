#ifndef SERVER_COORDINATOR_STATUS_JOB_REPORTS_H_
#define SERVER_COORDINATOR_STATUS_JOB_REPORTS_H_

#include <string>

#include "absl/types/span.h"
#include "server/coordinator/status/job_record.h"
#include "server/daemon/log_fields.h"
#include "server/daemon/metrics.h"

namespace insitu {

// For all that is logged on a job's behalf.
inline LogFields FieldsOfJob(const JobRecord::Heading& job) {
  return {{"job", job.id}, {"analyst", job.analyst}};
}

// What the log and the metrics say of jobs. Thread-safe.
class JobReports {
 public:
  JobReports() { rounds_.Add({}, 0); }

  void JobEnded(const JobRecord::Heading& job, const std::string& state,
                const absl::Status& outcome, const v1::RunReport& report,
                absl::Span<const JobRecord::Refusal> refusals) const;

 private:
  WorkMetric jobs_{"insitu_job", "Jobs"};
  CounterMetric rounds_{"insitu_rounds_total", "Round trips to workers."};
  CounterMetric refusals_{"insitu_site_refusals_total",
                          "Stages that a site refused."};
  CounterMetric released_{"insitu_site_released_bytes_total",
                          "Bytes of the values that a site released."};
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_STATUS_JOB_REPORTS_H_
