// Where in a program a job may pause.
#ifndef SERVER_COORDINATOR_DEBUG_BREAKPOINTS_H_
#define SERVER_COORDINATOR_DEBUG_BREAKPOINTS_H_

#include <cstdint>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "common/program/lowered_program.h"
#include "insitu/v1/coordinator.pb.h"

namespace insitu {

bool HasBreakpoints(const v1::Program& program);
// Whether the breakpoint has `at`, and so is no place to pause itself.
bool NamesALine(const v1::Instruction& breakpoint);

// The ids of the results of source lines: all outputs but those that only their
// own line uses.
absl::flat_hash_set<uint64_t> LineResults(const v1::Program& program);

// Puts a BREAKPOINT instruction without an output after each result of the line
// `at`, from the position `first` on. Fails if there is none.
absl::Status AddLineBreakpoints(const std::string& at, const std::string& when,
                                int first, v1::Program& program);

// With those of each `breakpoint` that names a line. An instruction without a
// source line stays "instruction N", however the program is added to or cut.
absl::StatusOr<v1::Program> WithLineBreakpoints(v1::Program program);

// Appends to the response's instructions and text, if there are any.
void DescribeBreakpoints(const LoweredProgram& lowered,
                         const v1::Program& program,
                         v1::ExplainResponse& response);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_DEBUG_BREAKPOINTS_H_
