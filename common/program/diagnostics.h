// Errors on the wire, and the source lines that they point to.
#ifndef COMMON_PROGRAM_DIAGNOSTICS_H_
#define COMMON_PROGRAM_DIAGNOSTICS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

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
// of `program` in its detail, and adds that instruction's stack.
absl::Status AtUsersLine(const v1::Program& program,
                         const absl::Status& status);

// Fails if an index or an id in it refers to nothing.
absl::Status CheckDebugInfo(const v1::GraphDebugInfo& info);

// The frames for an instruction's `location`, innermost first. A very deep
// stack and very long texts are cut short.
std::vector<v1::StackFrame> StackAt(const v1::GraphDebugInfo& info,
                                    const std::string& location);

// Gives an error the stack at `location`, or that of an instruction.
absl::Status WithStack(const absl::Status& status,
                       const v1::GraphDebugInfo& info,
                       const std::string& location);
absl::Status WithStack(const absl::Status& status, const v1::Program& program,
                       std::optional<int64_t> instruction);
std::vector<v1::StackFrame> StackIn(const absl::Status& status);

// For each frame "study.py:14:9 in fit", and its code on a line of its own.
std::string StackText(const std::vector<v1::StackFrame>& stack,
                      std::string_view indent);

}  // namespace insitu

#endif  // COMMON_PROGRAM_DIAGNOSTICS_H_
