// What a detached job is asked to do, in the form that the database keeps.
#ifndef SERVER_COORDINATOR_DETACHED_JOB_INPUT_H_
#define SERVER_COORDINATOR_DETACHED_JOB_INPUT_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/program/lowered_program.h"
#include "insitu/v1/jobs.pb.h"

namespace insitu {

// For one job's input, and for its results.
inline constexpr int64_t kMaxStoredBytes = 256 << 20;

struct JobInput {
  v1::DetachJobRequest request;
  Constants constants;

  static absl::StatusOr<JobInput> Parse(std::string_view bytes,
                                        const ModelFactory& make_model);
  // Requires that NotResumable() is empty.
  absl::StatusOr<std::string> Serialise() const;

  // Why the job could not start again after a restart, if so.
  std::string NotResumable() const;
};

// Fails on what only a job with a client can do.
absl::Status CheckDetachable(const v1::DetachJobRequest& request);

// Of a job that starts now, and must pass CheckDetachable.
absl::StatusOr<v1::JobSummary> SummaryOf(const JobInput& input);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_DETACHED_JOB_INPUT_H_
