#include "common/ops/glm_ops.h"

#include <array>
#include <string>

#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "common/ops/elementwise_ops.h"
#include "common/ops/shape_rules.h"

namespace insitu {
namespace {

// A family's first link is its default.
constexpr auto kGlmFamilies = std::to_array<NamedGlmFamily>({
    {GlmFamily::kGaussian, "gaussian", "identity"},
    {GlmFamily::kBinomial, "binomial", "logit"},
    {GlmFamily::kPoisson, "poisson", "log"},
    {GlmFamily::kGammaInverse, "gamma", "inverse"},
    {GlmFamily::kGammaLog, "gamma", "log"},
});

OpDef GlmRowOp(std::string_view name, std::vector<std::string_view> inputs,
               std::vector<std::string_view> outputs) {
  auto infer = [count = outputs.size()](
                   const OpCall& call) -> absl::StatusOr<TensorTypes> {
    RETURN_IF_ERROR(FindGlmFamily(call.attributes).status());
    RETURN_IF_ERROR(CheckSameDTypes(call.inputs));
    RETURN_IF_ERROR(CheckDType(call.inputs[0].dtype, {DType::kFloat64}));
    ASSIGN_OR_RETURN(const Shape shape, BroadcastShapes(call.inputs[0].shape,
                                                        call.inputs[1].shape));
    if (shape.size() > 1) {
      return PlanError("needs vectors or scalars, not ", ShapeText(shape));
    }
    return TensorTypes(count, {DType::kFloat64, shape});
  };
  return {.name = name,
          .inputs = std::move(inputs),
          .attributes = {{"family", AttributeType::kString},
                         {"link", AttributeType::kString}},
          .outputs = std::move(outputs),
          .infer = infer,
          .axis_rule = BroadcastRule,
          .element_flow = ElementFlow::kElementwise};
}

}  // namespace

absl::StatusOr<NamedGlmFamily> FindGlmFamily(const Attributes& attributes) {
  const auto name = attributes.Get<std::string>("family", "gaussian");
  const auto* link = attributes.Find<std::string>("link");
  std::vector<std::string_view> links;
  for (const NamedGlmFamily& family : kGlmFamilies) {
    if (family.name != name) continue;
    if (link == nullptr || family.link == *link) return family;
    links.push_back(family.link);
  }
  if (links.empty()) {
    return PlanError("`family` must be gaussian, binomial, poisson or gamma");
  }
  return PlanError("for the ", name, " family, `link` must be ",
                   absl::StrJoin(links, " or "));
}

void DeclareGlmOps(std::vector<OpDef>& ops) {
  ops.push_back(GlmRowOp("glm.working", {"y", "eta"},
                         {"root_weight", "score", "deviance"}));
  ops.push_back(GlmRowOp("glm.saturated", {"y", "precision"}, {"result"}));
}

}  // namespace insitu
