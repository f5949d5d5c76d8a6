#ifndef SERVER_PROCEDURES_SUMMARIES_DESCRIBE_H_
#define SERVER_PROCEDURES_SUMMARIES_DESCRIBE_H_

#include "absl/status/statusor.h"
#include "server/procedures/procedure.h"

namespace insitu::procedures {

// A study's "Table 1". It goes on without what a site's checks refuse, and
// fails on anything else.
absl::StatusOr<Results> RunDescribe(ProcedureCall& call);

}  // namespace insitu::procedures

#endif  // SERVER_PROCEDURES_SUMMARIES_DESCRIBE_H_
