#include "common/ops/op_def.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"
#include "common/base/errors.h"

namespace insitu {
namespace {

constexpr std::array<std::string_view, 7> kAttributeTypeNames = {
    "true or false",   "an integer",         "a number",         "a string",
    "an element type", "a list of integers", "a list of strings"};

}  // namespace

std::string TypeText(const TensorType& type) {
  return absl::StrCat(type.dtype, ShapeText(type.shape));
}

absl::Status CheckSignature(const OpDef& op, size_t input_count,
                            const Attributes& attributes) {
  if (op.variadic_inputs && input_count == 0 && !op.runs_model) {
    return PlanError("needs at least one input");
  }
  if (!op.variadic_inputs && input_count != op.inputs.size()) {
    return PlanError("takes ", op.inputs.size(), " input(s) (",
                     absl::StrJoin(op.inputs, ", "), "), not ", input_count);
  }
  for (const auto& [name, value] : attributes.entries()) {
    auto spec = std::ranges::find(op.attributes, name, &AttributeSpec::name);
    if (spec == op.attributes.end()) {
      return PlanError("has no attribute `", name, "`");
    }
    if (value.index() != static_cast<size_t>(spec->type)) {
      return PlanError("`", name, "` must be ",
                       kAttributeTypeNames[static_cast<size_t>(spec->type)]);
    }
  }
  for (const AttributeSpec& spec : op.attributes) {
    if (spec.required && !attributes.entries().contains(spec.name)) {
      return PlanError("needs the attribute `", spec.name, "`");
    }
  }
  return absl::OkStatus();
}

}  // namespace insitu
