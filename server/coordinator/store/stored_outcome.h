#ifndef SERVER_COORDINATOR_STORE_STORED_OUTCOME_H_
#define SERVER_COORDINATOR_STORE_STORED_OUTCOME_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/types/value.h"
#include "insitu/v1/coordinator.pb.h"

namespace insitu {

// How a job, or one step of a procedure, has ended.
struct Outcome {
  absl::StatusOr<std::vector<Value>> results;
  v1::RunReport report;

  static absl::StatusOr<Outcome> Parse(std::string_view bytes);
  // RESOURCE_EXHAUSTED if the results would take more than `most_bytes`.
  absl::StatusOr<std::string> Serialise(int64_t most_bytes) const;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_STORE_STORED_OUTCOME_H_
