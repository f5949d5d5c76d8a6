// Elementwise ops that are not plain ufuncs: casts, choices and fills.
#include <cmath>

#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/ops/elementwise_ops.h"
#include "common/ops/lowering.h"
#include "common/ops/shape_rules.h"

namespace insitu {
namespace {

absl::StatusOr<TensorTypes> InferAstype(const OpCall& call) {
  const DType from = call.inputs[0].dtype;
  const auto to = call.attributes.Get("dtype", from);
  if (from != to && !(IsReal(from) && IsReal(to))) {
    return PlanError("cannot convert ", from, " to ", to);
  }
  if (const auto* overflow = call.attributes.Find<std::string>("overflow")) {
    if ((*overflow != "error" && *overflow != "clamp") || !IsInteger(from) ||
        !IsInteger(to)) {
      return PlanError("`overflow` is \"error\" or \"clamp\", for integers");
    }
  }
  return BroadcastResult(call, to);
}

absl::StatusOr<Operands> LowerWhere(Lowering& lowering, const Operands& in,
                                    const Attributes&) {
  ASSIGN_OR_RETURN(const DType dtype, lowering.ResultType({in[1], in[2]}));
  return Single(lowering.Emit(
      "where", {lowering.Cast(in[0], DType::kBool), lowering.Cast(in[1], dtype),
                lowering.Cast(in[2], dtype)}));
}

absl::StatusOr<TensorTypes> InferWhere(const OpCall& call) {
  RETURN_IF_ERROR(CheckDType(call.inputs[0].dtype, {DType::kBool}));
  RETURN_IF_ERROR(CheckSameDTypes(call.inputs.subspan(1)));
  const DType dtype = call.inputs[1].dtype;
  if (!IsReal(dtype)) {
    RETURN_IF_ERROR(CheckDType(dtype, {DType::kString}));
  }
  return BroadcastResult(call, dtype);
}

absl::StatusOr<Operands> LowerClip(Lowering& lowering, const Operands& in,
                                   const Attributes&) {
  const Operand x = {.value = in[0].value};
  ASSIGN_OR_RETURN(const DType dtype, lowering.ResultType({x, in[1], in[2]}));
  // A Python int beyond the type's range is simply no bound.
  auto bound = [&](const Operand& limit) {
    if (!limit.weak || !IsInteger(dtype)) return lowering.Cast(limit, dtype);
    return lowering.Emit("astype", {limit},
                         {{"dtype", dtype}, {"overflow", "clamp"}});
  };
  return Single(lowering.Call(
      "minimum", {lowering.Call("maximum", {x, bound(in[1])}), bound(in[2])}));
}

absl::StatusOr<Operands> LowerRound(Lowering& lowering, const Operands& in,
                                    const Attributes& attributes) {
  const auto decimals = attributes.Get<int64_t>("decimals");
  const DType dtype = lowering.type(in[0]).dtype;
  if (IsInteger(dtype) && decimals >= 0) return in;
  if (decimals == 0) return Single(lowering.Call("rint", {in[0]}));
  if (dtype == DType::kBool) return PlanError("does not take bool values");
  const Operand scale =
      lowering.Float(std::pow(10.0, std::abs(static_cast<double>(decimals))));
  const Expr whole = lowering.Call(
      "rint",
      {lowering.Call(decimals > 0 ? "multiply" : "divide", {in[0], scale})});
  return Single(lowering.Cast(
      lowering.Call(decimals > 0 ? "divide" : "multiply", {whole, scale}),
      dtype));
}

absl::StatusOr<Operands> LowerFullLike(Lowering& lowering, const Operands& in,
                                       const Attributes& attributes) {
  if (lowering.type(in[1]).rank() != 0) {
    return PlanError("the fill value must be a scalar");
  }
  const DType dtype = attributes.Get("dtype", lowering.type(in[0]).dtype);
  return Single(
      lowering.Emit("broadcast_like", {lowering.Cast(in[1], dtype), in[0]}));
}

// The attribute `shape`, in which a marker may stand for the row axis of
// `like`.
absl::StatusOr<Shape> GivenShape(const OpCall& call, Dims like) {
  const auto lengths = call.attributes.Get<Ints>("shape");
  Shape shape(lengths.begin(), lengths.end());
  RETURN_IF_ERROR(CheckShapeLimits(shape));
  const int row_axis = RowAxisOf(like);
  const auto rows = std::ssize(shape) - std::ssize(like) + row_axis;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (row_axis >= 0 && axis == rows && shape[axis] == kRowAxisMarker) {
      shape[axis] = like[row_axis];
    } else if (shape[axis] < 0) {
      return PlanError("a length cannot be ", shape[axis]);
    }
  }
  return shape;
}

absl::StatusOr<TensorTypes> InferBroadcastTo(const OpCall& call) {
  const TensorType& x = call.inputs[0];
  ASSIGN_OR_RETURN(Shape shape, GivenShape(call, x.shape));
  ASSIGN_OR_RETURN(const Shape common, BroadcastShapes(x.shape, shape));
  if (common != shape) {
    return PlanError("cannot broadcast ", ShapeText(x.shape), " to ",
                     ShapeText(shape));
  }
  return TensorTypes{{x.dtype, std::move(shape)}};
}

AxisRule BroadcastToRule(const OpCall& call, int /*input*/, int axis) {
  const auto rank = static_cast<int>(call.attributes.Get<Ints>("shape").size());
  return {AxisRule::Kind::kKeep, {axis}, axis + rank - call.inputs[0].rank()};
}

absl::StatusOr<TensorTypes> InferUniform(const OpCall& call) {
  ASSIGN_OR_RETURN(Shape shape, GivenShape(call, {}));
  return TensorTypes{{DType::kFloat64, std::move(shape)}};
}

}  // namespace

void DeclareConversionOps(std::vector<OpDef>& ops) {
  ops.push_back({
      .name = "astype",
      .attributes = {{"dtype", AttributeType::kDType, true},
                     {"overflow", AttributeType::kString}},
      .infer = InferAstype,
      .axis_rule = BroadcastRule,
      .element_flow = ElementFlow::kElementwise,
  });
  ops.push_back({
      .name = "where",
      .inputs = {"condition", "x", "y"},
      .takes_weak = true,
      .lower = LowerWhere,
      .infer = InferWhere,
      .axis_rule = BroadcastRule,
      .element_flow = ElementFlow::kElementwise,
  });
  ops.push_back({
      .name = "clip",
      .inputs = {"x", "low", "high"},
      .takes_weak = true,
      .lower = LowerClip,
  });
  ops.push_back({
      .name = "round",
      .attributes = {{"decimals", AttributeType::kInt}},
      .lower = LowerRound,
  });
  ops.push_back({
      .name = "full_like",
      .inputs = {"x", "value"},
      .attributes = {{"dtype", AttributeType::kDType}},
      .takes_weak = true,
      .lower = LowerFullLike,
  });
  ops.push_back({
      .name = "broadcast_like",
      .inputs = {"value", "like"},
      .infer =
          [](const OpCall& call) {
            return BroadcastResult(call, call.inputs[0].dtype);
          },
      .axis_rule = BroadcastRule,
      .element_flow = ElementFlow::kElementwise,
  });
  ops.push_back({
      .name = "broadcast_to",
      .attributes = {{"shape", AttributeType::kInts, true}},
      .infer = InferBroadcastTo,
      .axis_rule = BroadcastToRule,
      .element_flow = ElementFlow::kMoves,
  });
  // `draw` only keeps calls that have no seed from sharing a node.
  ops.push_back({
      .name = "uniform",
      .inputs = {},
      .attributes = {{"shape", AttributeType::kInts, true},
                     {"seed", AttributeType::kInt},
                     {"draw", AttributeType::kInt}},
      .infer = InferUniform,
  });
}

}  // namespace insitu
