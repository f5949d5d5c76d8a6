#ifndef SERVER_WORKER_SINGLE_OP_H_
#define SERVER_WORKER_SINGLE_OP_H_

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/base/stop_token.h"
#include "common/types/value.h"
#include "insitu/v1/program.pb.h"

namespace insitu {

// Runs one op of the catalogue on the caller's own values, with the promotion
// that it has in a program. It has no access to any dataset. Blocks.
absl::StatusOr<std::vector<Value>> RunSingleOp(
    const v1::Instruction& instruction, absl::Span<const Value> inputs,
    const StopToken& stop);

}  // namespace insitu

#endif  // SERVER_WORKER_SINGLE_OP_H_
