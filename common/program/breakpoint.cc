#include "common/program/breakpoint.h"

#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/ops/lazy_table.h"
#include "utf8_validity.h"

namespace insitu {

bool IsBreakpoint(const v1::Instruction& instruction) {
  return instruction.op().name() == kBreakpointOp &&
         (instruction.domain().empty() || instruction.domain() == kDomain);
}

absl::Status CheckWhen(std::string_view when) {
  if (when.empty() || when == "nan" || when == "inf" || when == "nonfinite") {
    return absl::OkStatus();
  }
  return PlanError("`when` must be nan, inf or nonfinite");
}

absl::StatusOr<BreakpointAttributes> BreakpointAttributes::Of(
    const v1::Instruction& instruction) {
  auto misuse = [] {
    return PlanError("takes only the texts `when` and `at`, as arguments");
  };
  if (!instruction.attributes().empty()) return misuse();
  BreakpointAttributes attributes;
  for (const auto& argument : instruction.op().argdescriptor()) {
    const bool is_when = argument.name() == "when";
    if ((!is_when && argument.name() != "at") ||
        argument.argtype() != org::nd4j::ir::ArgDescriptor::STRING ||
        !utf8_range::IsStructurallyValid(argument.stringvalue())) {
      return misuse();
    }
    (is_when ? attributes.when : attributes.at) = argument.stringvalue();
  }
  RETURN_IF_ERROR(CheckWhen(attributes.when));
  return attributes;
}

absl::StatusOr<LoweredBreakpoint> LowerBreakpoint(
    const Graph& graph, const v1::Instruction& instruction,
    const Operands& inputs, int position) {
  ASSIGN_OR_RETURN(const auto attributes,
                   BreakpointAttributes::Of(instruction));
  if (inputs.empty() || inputs.size() > 2 || instruction.outputs_size() > 1) {
    return PlanError(
        "takes a value and perhaps a condition, and has at most one output");
  }
  if (inputs.size() == 2) {
    const Operand& condition = inputs[1];
    if (!attributes.when.empty() || !attributes.at.empty()) {
      return PlanError("takes no `when` or `at` beside a condition");
    }
    if (condition.value == kNone ||
        (graph.type(condition.value).dtype != DType::kBool &&
         !condition.boolean_column)) {
      return PlanError("the condition must be a boolean array");
    }
  }
  const Operand& value = inputs[0];
  LoweredBreakpoint lowered = {.instruction = position};
  if (value.table == nullptr) {
    lowered.value = value.value;
    if (graph.PlacementOf(value.value) == Placement::kSharded) {
      lowered.source = graph.SourceOf(value.value);
    }
    return lowered;
  }
  if (!value.table->finished()) {
    lowered.source = graph.row_sets()[value.table->root_row_set()].source;
  }
  return lowered;
}

}  // namespace insitu
