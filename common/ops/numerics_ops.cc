#include "common/ops/numerics_ops.h"

#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/ops/shape_rules.h"

namespace insitu {
namespace {

absl::StatusOr<TensorTypes> InferNumericsCheck(const OpCall& call) {
  const Shape& shape = call.inputs[0].shape;
  for (const TensorType& input : call.inputs) {
    RETURN_IF_ERROR(CheckDType(
        input.dtype, {DType::kFloat16, DType::kFloat32, DType::kFloat64}));
    if (!call.attributes.Get<bool>("elementwise")) continue;
    ASSIGN_OR_RETURN(const Shape joint, BroadcastShapes(shape, input.shape));
    if (joint != shape) {
      return PlanError("cannot broadcast ", ShapeText(input.shape), " to ",
                       ShapeText(shape));
    }
  }
  return TensorTypes{{DType::kBool, {kNumericsFlagCount}}};
}

AxisRule NumericsCheckRule(const OpCall& call, int input, int /*axis*/) {
  if (input != 0) return {};
  AxisRule rule = {.kind = AxisRule::Kind::kReduce};
  for (const TensorType& type : call.inputs) {
    rule.aligned.push_back(RowAxisOf(type.shape));
  }
  return rule;
}

}  // namespace

const OpDef& NumericsCheckOp() {
  static const OpDef& op = *FindOp("numerics.check").value();
  return op;
}

void DeclareNumericsOps(std::vector<OpDef>& ops) {
  ops.push_back({
      .name = "numerics.check",
      .attributes = {{"elementwise", AttributeType::kBool}},
      .variadic_inputs = true,
      .infer = InferNumericsCheck,
      .axis_rule = NumericsCheckRule,
      .disclosure =
          [](const OpCall&) {
            return Disclosure{.additive = AdditiveForm::kSums, .flags = true};
          },
  });
}

}  // namespace insitu
