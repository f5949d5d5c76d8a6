// The instruction `breakpoint`. It is no op of the catalogue: it gives its
// first input back, and only the coordinator's debugger acts on it.
#ifndef COMMON_PROGRAM_BREAKPOINT_H_
#define COMMON_PROGRAM_BREAKPOINT_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/ops/lowering.h"
#include "common/program/lowered_program.h"
#include "insitu/v1/program.pb.h"

namespace insitu {

inline constexpr std::string_view kBreakpointOp = "breakpoint";

bool IsBreakpoint(const v1::Instruction& instruction);

struct BreakpointAttributes {
  // Fails on any other attribute, and on an unknown `when`.
  static absl::StatusOr<BreakpointAttributes> Of(
      const v1::Instruction& instruction);

  // "nan", "inf" or "nonfinite": pause only if the value has such an element.
  std::string when;
  // "study.py:14": pause at that line's results, and not here.
  std::string at;
};

absl::Status CheckWhen(std::string_view when);

// Checks the call. `inputs` are the value, and perhaps a condition.
absl::StatusOr<LoweredBreakpoint> LowerBreakpoint(
    const Graph& graph, const v1::Instruction& instruction,
    const Operands& inputs, int position);

}  // namespace insitu

#endif  // COMMON_PROGRAM_BREAKPOINT_H_
