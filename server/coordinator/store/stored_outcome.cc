#include "server/coordinator/store/stored_outcome.h"

#include <limits>
#include <utility>

#include "common/base/errors.h"
#include "common/program/diagnostics.h"
#include "common/program/value_codec.h"

namespace insitu {

absl::StatusOr<Outcome> Outcome::Parse(std::string_view bytes) {
  v1::JobStatus status;
  if (!status.ParseFromString(bytes) ||
      status.state() == v1::JOB_STATE_UNSPECIFIED) {
    return absl::DataLossError(
        "the coordinator's database has a damaged result");
  }
  Outcome outcome;
  outcome.report = std::move(*status.mutable_report());
  if (status.state() != v1::JOB_STATE_SUCCEEDED) {
    outcome.results = FromProto(status.error());
    return outcome;
  }
  ASSIGN_OR_RETURN(ValueReader reader,
                   ValueReader::Start(std::move(*status.mutable_results())));
  ASSIGN_OR_RETURN(outcome.results, std::move(reader).Finish());
  return outcome;
}

absl::StatusOr<std::string> Outcome::Serialise(int64_t most_bytes) const {
  v1::JobStatus status;
  *status.mutable_report() = report;
  if (!results.ok()) {
    status.set_state(v1::JOB_STATE_FAILED);
    *status.mutable_error() = ToProto(results.status());
    return status.SerializeAsString();
  }
  absl::Status too_large =
      absl::ResourceExhaustedError("the results are too large to store");
  int64_t bytes = 0;
  for (const Value& value : *results) bytes += MemoryBytes(value);
  if (bytes > most_bytes) return too_large;
  status.set_state(v1::JOB_STATE_SUCCEEDED);
  RETURN_IF_ERROR(ValueWriter(std::numeric_limits<int64_t>::max())
                      .AddAll(*results, *status.mutable_results()));
  if (std::cmp_greater(status.ByteSizeLong(), most_bytes)) return too_large;
  return status.SerializeAsString();
}

}  // namespace insitu
