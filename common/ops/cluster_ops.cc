// The step of k-means that gives each row its cluster.
#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/ops/shape_rules.h"

namespace insitu {
namespace {

absl::StatusOr<TensorTypes> InferNearestCentre(const OpCall& call) {
  // This bounds the work on one block, which cannot be interrupted.
  constexpr int64_t kMaxCoordinates = 1 << 21;
  for (const TensorType& input : call.inputs) {
    RETURN_IF_ERROR(CheckDType(input.dtype, {DType::kFloat64}));
  }
  const Shape& x = call.inputs[0].shape;
  const Shape& centres = call.inputs[1].shape;
  if (x.size() != 2 || centres.size() != 2 || x[1] < 1 || centres[0] < 1 ||
      centres[1] != x[1]) {
    return PlanError(
        "takes a matrix, and a matrix of centres with as many columns, not "
        "arrays of shapes ",
        ShapeText(x), " and ", ShapeText(centres));
  }
  if (ElementCount(centres) > kMaxCoordinates) {
    return PlanError("the centres may have at most ", kMaxCoordinates,
                     " elements");
  }
  return TensorTypes(2, {DType::kFloat64, {x[0]}});
}

AxisRule NearestCentreRule(const OpCall& /*call*/, int input, int axis) {
  if (input != 0 || axis != 0) return {};
  return {AxisRule::Kind::kKeep, {0, AxisRule::kNoAxis}, 0};
}

}  // namespace

void DeclareClusterOps(std::vector<OpDef>& ops) {
  ops.push_back({
      .name = "clusters.nearest",
      .inputs = {"x", "centres"},
      .outputs = {"cluster", "squared_distance"},
      .infer = InferNearestCentre,
      .axis_rule = NearestCentreRule,
  });
}

}  // namespace insitu
