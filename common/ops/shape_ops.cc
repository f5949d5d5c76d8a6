// Ops that rearrange axes or join arrays.
#include <algorithm>

#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/ops/lowering.h"
#include "common/ops/movable.h"
#include "common/ops/shape_rules.h"

namespace insitu {
namespace {

absl::StatusOr<Operands> LowerTranspose(Lowering& lowering, const Operands& in,
                                        const Attributes& attributes) {
  const int rank = lowering.type(in[0]).rank();
  Ints reversed = AllAxes(rank);
  std::ranges::reverse(reversed);
  ASSIGN_OR_RETURN(const Ints axes,
                   NormalizeAxes(attributes.Get("axes", reversed), rank));
  if (axes == AllAxes(rank)) return in;
  return lowering.EmitAll("transpose", in, {{"axes", axes}});
}

absl::StatusOr<TensorTypes> InferTranspose(const OpCall& call) {
  const TensorType& x = call.inputs[0];
  const auto axes = call.attributes.Get<Ints>("axes");
  if (std::ssize(axes) != x.rank() ||
      !std::ranges::is_permutation(axes, AllAxes(x.rank()))) {
    return PlanError("`axes` must name each of the array's ", x.rank(),
                     " axes once");
  }
  Shape shape;
  for (int64_t axis : axes) shape.push_back(x.shape[axis]);
  return TensorTypes{{x.dtype, std::move(shape)}};
}

AxisRule TransposeRule(const OpCall& call, int /*input*/, int axis) {
  const auto axes = call.attributes.Get<Ints>("axes");
  return {AxisRule::Kind::kKeep,
          {axis},
          static_cast<int>(std::ranges::find(axes, axis) - axes.begin())};
}

absl::StatusOr<Operands> LowerSwapaxes(Lowering& lowering, const Operands& in,
                                       const Attributes& attributes) {
  const int rank = lowering.type(in[0]).rank();
  ASSIGN_OR_RETURN(const int first,
                   NormalizeAxis(attributes.Get<int64_t>("axis1"), rank));
  ASSIGN_OR_RETURN(const int second,
                   NormalizeAxis(attributes.Get<int64_t>("axis2"), rank));
  Ints axes = AllAxes(rank);
  std::swap(axes[first], axes[second]);
  return LowerTranspose(lowering, in, {{"axes", std::move(axes)}});
}

absl::Status RowsReshapedError() {
  return RowAxisError(
      "rows must stay rows: they cannot be split, merged or turned into "
      "columns. Reshape the other axes, and give -1 for the rows");
}

// The shape that `requested` means for an array shaped `from`.
absl::StatusOr<Shape> ResolveReshape(Dims from, const Ints& requested) {
  Shape shape(requested.begin(), requested.end());
  const int row_axis = RowAxisOf(from);
  auto mismatch = [&] {
    if (row_axis >= 0) return RowsReshapedError();
    return PlanError("cannot reshape ", ShapeText(from), " into (",
                     absl::StrJoin(requested, ", "), ")");
  };
  RETURN_IF_ERROR(CheckShapeLimits(shape));
  const auto unknowns = std::ranges::count(shape, -1);
  const auto markers = std::ranges::count_if(shape, IsRowDim);
  if (unknowns > 1 || markers > (row_axis >= 0 ? 1 : 0) ||
      markers != std::ranges::count(shape, kRowAxisMarker)) {
    return mismatch();
  }
  if (row_axis >= 0) {
    auto* rows = std::ranges::find(shape, markers > 0 ? kRowAxisMarker : -1);
    if (rows == shape.end()) return mismatch();
    *rows = from[row_axis];
  }
  if (auto* unknown = std::ranges::find(shape, -1); unknown != shape.end()) {
    if (ElementCount(shape) == 0) return mismatch();
    *unknown = ElementCount(from) / ElementCount(shape);
  }
  if (ElementCount(shape) != ElementCount(from)) return mismatch();
  if (row_axis >= 0 && ElementCount(from.first(row_axis)) !=
                           ElementCount(Dims(shape).first(RowAxisOf(shape)))) {
    return mismatch();
  }
  return shape;
}

absl::StatusOr<TensorTypes> InferReshape(const OpCall& call) {
  const TensorType& x = call.inputs[0];
  ASSIGN_OR_RETURN(Shape shape,
                   ResolveReshape(x.shape, call.attributes.Get<Ints>("shape")));
  return TensorTypes{{x.dtype, std::move(shape)}};
}

// The number of movable rows is known, so a shape may spell it out.
absl::StatusOr<Operands> LowerReshape(Lowering& lowering, const Operands& in,
                                      const Attributes& attributes) {
  const Shape from = lowering.type(in[0]).shape;
  const int axis = RowAxisOf(from);
  const std::optional<int64_t> rows =
      axis < 0 ? std::nullopt : KnownLength(lowering.graph(), from[axis]);
  const auto requested = attributes.Get<Ints>("shape");
  for (size_t i = 0; rows && i < requested.size(); ++i) {
    if (requested[i] != *rows) continue;
    Ints marked = requested;
    marked[i] = kRowAxisMarker;
    if (!ResolveReshape(from, marked).ok()) continue;
    return lowering.EmitAll("reshape", in, {{"shape", std::move(marked)}});
  }
  return lowering.EmitAll("reshape", in, attributes);
}

AxisRule ReshapeRule(const OpCall& call, int /*input*/, int axis) {
  const absl::StatusOr<TensorTypes> result = InferReshape(call);
  if (!result.ok()) return {};
  return {AxisRule::Kind::kKeep, {axis}, RowAxisOf((*result)[0].shape)};
}

Expr ExpandDims(Lowering& lowering, const Operand& x, const Ints& positions) {
  Shape shape = lowering.type(x).shape;
  if (shape.size() + positions.size() > kMaxRank) {
    return PlanError("an array can have at most ", kMaxRank, " axes");
  }
  ASSIGN_OR_RETURN(
      Ints axes, NormalizeAxes(positions, static_cast<int>(shape.size() +
                                                           positions.size())));
  std::ranges::sort(axes);
  for (int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return lowering.Reshape(x, shape);
}

absl::StatusOr<Operands> LowerSqueeze(Lowering& lowering, const Operands& in,
                                      const Attributes& attributes) {
  const TensorType type = lowering.type(in[0]);
  const bool chosen = attributes.Find<Ints>("axis") != nullptr;
  ASSIGN_OR_RETURN(const Ints axes,
                   NormalizeAxes(attributes.Get<Ints>("axis"), type.rank()));
  Shape shape;
  for (int axis = 0; axis < type.rank(); ++axis) {
    const int64_t dim = type.shape[axis];
    if (IsRowDim(dim) && KnownLength(lowering.graph(), dim) == 1) {
      return NeedsWholeRowsError();
    }
    const bool drop = chosen ? std::ranges::count(axes, axis) > 0 : dim == 1;
    if (drop && dim != 1) {
      return PlanError("axis ", axis, " of ", ShapeText(type.shape),
                       " does not have length 1");
    }
    if (!drop) shape.push_back(dim);
  }
  return Single(lowering.Reshape(in[0], shape));
}

absl::StatusOr<Operands> Join(Lowering& lowering, Operands parts,
                              int64_t axis) {
  ASSIGN_OR_RETURN(const DType dtype, lowering.ResultType(parts));
  ASSIGN_OR_RETURN(axis, NormalizeAxis(axis, lowering.type(parts[0]).rank()));
  for (Operand& part : parts) {
    ASSIGN_OR_RETURN(part, lowering.Cast(part, dtype));
  }
  if (parts.size() == 1) return parts;
  return lowering.EmitAll("concatenate", parts, {{"axis", axis}});
}

absl::StatusOr<TensorTypes> InferConcatenate(const OpCall& call) {
  RETURN_IF_ERROR(CheckSameDTypes(call.inputs));
  ASSIGN_OR_RETURN(const int axis, CheckedAxis(call));
  TensorType result = call.inputs[0];
  const Shape& first = call.inputs[0].shape;
  result.shape[axis] = 0;
  for (const TensorType& part : call.inputs) {
    if (part.rank() != result.rank()) {
      return PlanError("shapes ", ShapeText(first), " and ",
                       ShapeText(part.shape),
                       " have different numbers of axes");
    }
    if (IsRowDim(part.shape[axis])) {
      return RowAxisError(
          "cannot add to the sites' rows; to put columns side by side, use "
          "axis=1 or column_stack");
    }
    for (int other = 0; other < part.rank(); ++other) {
      if (other != axis && part.shape[other] != first[other]) {
        return MismatchError(first[other], part.shape[other], first,
                             part.shape);
      }
    }
    result.shape[axis] += part.shape[axis];
    RETURN_IF_ERROR(CheckShapeLimits(result.shape));
  }
  return TensorTypes{std::move(result)};
}

AxisRule ConcatenateRule(const OpCall& call, int /*input*/, int axis) {
  AxisRule rule = {.kind = AxisRule::Kind::kKeep, .output_axis = axis};
  rule.aligned.assign(call.inputs.size(), axis);
  return rule;
}

absl::StatusOr<Operands> LowerStack(Lowering& lowering, Operands parts,
                                    const Attributes& attributes) {
  const auto axis = attributes.Get<int64_t>("axis");
  for (Operand& part : parts) {
    ASSIGN_OR_RETURN(part, ExpandDims(lowering, part, {axis}));
  }
  return Join(lowering, std::move(parts), axis);
}

// Gives the parts at least `rank` axes, new ones at `position`, and joins them
// along `axis`, or along their only axis.
OpDef StackingOp(std::string_view name, int rank, int64_t position, int axis) {
  auto lower = [=](Lowering& lowering, Operands parts,
                   const Attributes&) -> absl::StatusOr<Operands> {
    for (Operand& part : parts) {
      while (lowering.type(part).rank() < rank) {
        ASSIGN_OR_RETURN(part, ExpandDims(lowering, part, {position}));
      }
    }
    const bool vectors = lowering.type(parts[0]).rank() == 1;
    return Join(lowering, std::move(parts), vectors ? 0 : axis);
  };
  return {.name = name, .variadic_inputs = true, .lower = lower};
}

}  // namespace

void DeclareShapeOps(std::vector<OpDef>& ops) {
  ops.push_back({
      .name = "transpose",
      .attributes = {{"axes", AttributeType::kInts}},
      .lower = LowerTranspose,
      .infer = InferTranspose,
      .axis_rule = TransposeRule,
      .element_flow = ElementFlow::kMoves,
  });
  ops.push_back({
      .name = "swapaxes",
      .attributes = {{"axis1", AttributeType::kInt, true},
                     {"axis2", AttributeType::kInt, true}},
      .lower = LowerSwapaxes,
  });
  ops.push_back({
      .name = "reshape",
      .attributes = {{"shape", AttributeType::kInts, true}},
      .lower = LowerReshape,
      .infer = InferReshape,
      .axis_rule = ReshapeRule,
      .element_flow = ElementFlow::kMoves,
  });
  ops.push_back({
      .name = "expand_dims",
      .attributes = {{"axis", AttributeType::kInts, true}},
      .lower =
          [](Lowering& lowering, const Operands& in, const Attributes& given) {
            return Single(ExpandDims(lowering, in[0], given.Get<Ints>("axis")));
          },
  });
  ops.push_back({
      .name = "squeeze",
      .attributes = {{"axis", AttributeType::kInts}},
      .lower = LowerSqueeze,
  });
  ops.push_back({
      .name = "concatenate",
      .attributes = {{"axis", AttributeType::kInt}},
      .variadic_inputs = true,
      .lower =
          [](Lowering& lowering, const Operands& in, const Attributes& given) {
            return Join(lowering, in, given.Get<int64_t>("axis"));
          },
      .infer = InferConcatenate,
      .axis_rule = ConcatenateRule,
      .element_flow = ElementFlow::kMoves,
  });
  ops.push_back({
      .name = "stack",
      .attributes = {{"axis", AttributeType::kInt}},
      .variadic_inputs = true,
      .lower = LowerStack,
  });
  ops.push_back(StackingOp("column_stack", /*rank=*/2, /*position=*/-1, 1));
  ops.push_back(StackingOp("hstack", /*rank=*/1, /*position=*/0, 1));
  ops.push_back(StackingOp("vstack", /*rank=*/2, /*position=*/0, 0));
}

}  // namespace insitu
