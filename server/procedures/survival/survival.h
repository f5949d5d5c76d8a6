// The procedures on follow-up times, and what they share.
#ifndef SERVER_PROCEDURES_SURVIVAL_SURVIVAL_H_
#define SERVER_PROCEDURES_SURVIVAL_SURVIVAL_H_

#include <string>

#include "absl/status/statusor.h"
#include "server/procedures/procedure.h"

namespace insitu::procedures {

struct FollowUp {
  // Columns of the input.
  std::string time;
  std::string event;
  // Intervals have a confidence of 1 - alpha.
  double alpha = 0;
};

// Reads the options of those names.
absl::StatusOr<FollowUp> ReadFollowUp(const ProcedureCall& call);

// A site's errors come with the name of the column at fault. This adds it to
// those about movable data. `operands` has the columns of each input of the op.
absl::Status NameBadColumn(const ProcedureCall& call, const absl::Status& error,
                           absl::Span<const Strings> operands);

absl::StatusOr<Results> KaplanMeier(ProcedureCall& call);
absl::StatusOr<Results> Cox(ProcedureCall& call);

}  // namespace insitu::procedures

#endif  // SERVER_PROCEDURES_SURVIVAL_SURVIVAL_H_
