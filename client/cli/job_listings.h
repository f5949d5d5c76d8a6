// Detached jobs, for people.
#ifndef CLIENT_CLI_JOB_LISTINGS_H_
#define CLIENT_CLI_JOB_LISTINGS_H_

#include <string>

#include "absl/status/statusor.h"
#include "insitu/v1/jobs.pb.h"

namespace insitu::cli {

// "running", "succeeded", "failed" or "cancelled".
std::string JobStateText(const v1::JobSummary& job);
std::string JobsTable(const v1::ListJobsResponse& list);
std::string JobText(const v1::JobSummary& job);

// The name alone goes to standard output, for scripts.
absl::Status PrintDetached(const absl::StatusOr<v1::JobSummary>& job,
                           bool json);

}  // namespace insitu::cli

#endif  // CLIENT_CLI_JOB_LISTINGS_H_
