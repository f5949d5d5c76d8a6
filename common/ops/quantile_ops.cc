// The counts from which quantiles are found without moving a row.
#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/ops/shape_rules.h"

namespace insitu {
namespace {

absl::StatusOr<TensorTypes> InferThresholdCounts(const OpCall& call) {
  constexpr int64_t kMaxThresholds = 1 << 22;
  for (const TensorType& input : call.inputs) {
    RETURN_IF_ERROR(CheckDType(input.dtype, {DType::kFloat64}));
  }
  const Shape& x = call.inputs[0].shape;
  const Shape& thresholds = call.inputs[1].shape;
  if (x.size() != 2 || thresholds.size() != 2 || x[1] < 0 ||
      thresholds[0] != x[1] || thresholds[1] < 1) {
    return PlanError(
        "takes a matrix, and one with a row of thresholds for each of its "
        "columns, not arrays of shapes ",
        ShapeText(x), " and ", ShapeText(thresholds));
  }
  if (ElementCount(thresholds) > kMaxThresholds) {
    return PlanError("takes at most ", kMaxThresholds, " thresholds");
  }
  return TensorTypes{{DType::kInt64, thresholds}};
}

AxisRule ThresholdCountRule(const OpCall& /*call*/, int input, int axis) {
  if (input != 0 || axis != 0) return {};
  return {AxisRule::Kind::kReduce, {0, AxisRule::kNoAxis}};
}

}  // namespace

void DeclareQuantileOps(std::vector<OpDef>& ops) {
  ops.push_back({
      .name = "quantile.count",
      .inputs = {"x", "thresholds"},
      .infer = InferThresholdCounts,
      .axis_rule = ThresholdCountRule,
      .disclosure =
          [](const OpCall&) {
            return Disclosure{.permission = kQuantilesPermission,
                              .additive = AdditiveForm::kSums};
          },
  });
}

}  // namespace insitu
