#include "server/catalogue/resolution.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "common/ops/catalogue.h"
#include "common/ops/times.h"
#include "common/program/instruction.h"
#include "common/program/lowered_program.h"
#include "common/program/onnx_limits.h"
#include "onnx/defs/schema.h"
#include "server/catalogue/listing.h"
#include "server/catalogue/mappings/nd4j_ops.h"
#include "server/catalogue/mappings/onnx_lowering.h"
#include "server/catalogue/onnx/schemas.h"

namespace insitu {
namespace {

absl::Status NoSuchOpError(std::string_view name, std::string_view domain) {
  ASSIGN_OR_RETURN(const org::nd4j::ir::OpDescriptorList ops, ListOps(domain));
  const std::string missing =
      absl::StrCat("there is no op `", name, "`",
                   domain.empty() ? "" : absl::StrCat(" in `", domain, "`"));
  for (const org::nd4j::ir::OpDescriptor& op : ops.oplist()) {
    if (absl::EqualsIgnoreCase(op.name(), name)) {
      return PlanError(missing, "; did you mean `", op.name(), "`?");
    }
  }
  return PlanError(missing);
}

bool Takes(OpFamily family, const v1::Instruction& instruction, size_t given) {
  if (family == OpFamily::kNd4j)
    return CheckNd4jSignature(instruction, given).ok();
  if (family == OpFamily::kOwn) {
    const absl::StatusOr<DecodedCall> call = DecodeCall(instruction);
    return call.ok() && CheckSignature(*call->op, given, call->attributes).ok();
  }
  const absl::StatusOr<OnnxCall> call = DecodeOnnxCall(instruction, 0);
  const auto count =
      static_cast<int64_t>(given) + instruction.omitted_inputs_size();
  return call.ok() && count >= call->schema->min_input() &&
         count <= call->schema->max_input();
}

}  // namespace

absl::StatusOr<std::vector<OpFamily>> FamiliesWith(std::string_view name,
                                                   std::string_view domain) {
  std::vector<OpFamily> families;
  if ((domain.empty() || domain == kDomain) && FindOp(name).ok()) {
    families.push_back(OpFamily::kOwn);
  }
  // No name is both ours and ONNX's, and loading ONNX's schemas takes a while.
  if ((domain.empty() || domain == kOnnxDomain || domain == kOnnxMlDomain) &&
      families.empty() && IsOnnxOp(name, domain)) {
    families.push_back(OpFamily::kOnnx);
  }
  if ((domain.empty() || domain == kNd4jDomain) &&
      std::ranges::binary_search(
          Nd4jDescriptors().oplist(), name, {},
          [](const auto& op) -> std::string_view { return op.name(); })) {
    families.push_back(OpFamily::kNd4j);
  }
  if (families.empty()) return NoSuchOpError(name, domain);
  return families;
}

absl::StatusOr<OpFamily> FamilyOf(const v1::Instruction& instruction,
                                  size_t given_inputs) {
  ASSIGN_OR_RETURN(const std::vector<OpFamily> families,
                   FamiliesWith(instruction.op().name(), instruction.domain()));
  for (OpFamily family : families) {
    if (families.size() == 1 || Takes(family, instruction, given_inputs))
      return family;
  }
  return families[0];
}

absl::StatusOr<Operands> LowerAnyOp(Lowering& lowering,
                                    const v1::Instruction& instruction,
                                    const Operands& inputs, int output_count) {
  ASSIGN_OR_RETURN(const OpFamily family, FamilyOf(instruction, inputs.size()));
  if (family == OpFamily::kOwn)
    return LowerOwnOp(lowering, instruction, inputs, output_count);
  if (std::ranges::any_of(inputs, [](const Operand& input) {
        return input.table != nullptr;
      })) {
    return PlanError(
        "needs an array, not a table; take a column, or call to_array()");
  }
  for (const Operand& input : inputs) {
    if (input.time_kind) return NotANumberError(*input.time_kind);
  }
  if (family == OpFamily::kNd4j) {
    if (!instruction.omitted_inputs().empty())
      return PlanError("has no optional inputs to skip");
    return LowerNd4jOp(lowering, instruction, inputs, output_count);
  }
  ASSIGN_OR_RETURN(const OnnxCall call,
                   DecodeOnnxCall(instruction, output_count));
  ASSIGN_OR_RETURN(Operands placed, WithGaps(instruction, inputs));
  for (Operand& input : placed) input.weak = false;
  return LowerOnnxOp(lowering, call, placed);
}

}  // namespace insitu
