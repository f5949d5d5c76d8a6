// Errors on the wire, and the source lines that they point to.
#ifndef COMMON_PROGRAM_DIAGNOSTICS_H_
#define COMMON_PROGRAM_DIAGNOSTICS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "insitu/v1/error.pb.h"
#include "insitu/v1/program.pb.h"

namespace insitu {

v1::Error ToProto(const absl::Status& status);
// Never OK.
absl::Status FromProto(const v1::Error& error);

// "study.py:14", from either form of GraphDebugInfo. An instruction with no
// usable trace is "instruction N", and no instruction is "".
std::string LocationText(const v1::Program& program,
                         std::optional<int64_t> instruction);

// Puts the location and the op's name before an error that has an instruction
// of `program` in its detail.
absl::Status AtUsersLine(const v1::Program& program,
                         const absl::Status& status);

}  // namespace insitu

#endif  // COMMON_PROGRAM_DIAGNOSTICS_H_
