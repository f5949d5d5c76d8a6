// What a worker's log and metrics say of its work. Neither gets a count of
// rows, since more people may read them than may read the audit log.
#ifndef SERVER_WORKER_WORKER_REPORTS_H_
#define SERVER_WORKER_WORKER_REPORTS_H_

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "server/daemon/metrics.h"

namespace insitu {

// The caller's LogFields name the job.
void ReportStage(const absl::Status& outcome, absl::Duration time,
                 int64_t bytes_released);
void ReportCall(std::string_view method, const absl::Status& outcome);

// Has the counters start at 0.
void DeclareSiteMetrics();
void MeasureLink(bool is_up, Readings& readings);

}  // namespace insitu

#endif  // SERVER_WORKER_WORKER_REPORTS_H_
