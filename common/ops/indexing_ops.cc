// Ops that pick, order or run along the elements of one axis.
#include <algorithm>

#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/ops/lowering.h"
#include "common/ops/movable.h"
#include "common/ops/movable_slices.h"
#include "common/ops/shape_rules.h"

namespace insitu {
namespace {

const AttributeSpec kOptionalAxis = {"axis", AttributeType::kInt};

// Emits the primitive with its `axis` normalised. Without a default, no axis
// means the flattened first input.
absl::StatusOr<Operands> EmitAlongAxis(std::string_view op, Lowering& lowering,
                                       Operands in, Attributes attributes,
                                       std::optional<int64_t> default_axis) {
  if (!default_axis && attributes.Find<int64_t>("axis") == nullptr) {
    ASSIGN_OR_RETURN(in[0],
                     lowering.Emit("reshape", {in[0]}, {{"shape", Ints{-1}}}));
  }
  ASSIGN_OR_RETURN(
      const int axis,
      NormalizeAxis(attributes.Get("axis", default_axis.value_or(0)),
                    lowering.type(in[0]).rank()));
  attributes.Set("axis", int64_t{axis});
  return lowering.EmitAll(op, in, attributes);
}

// For an op that needs all of its `axis` and leaves the others as they are.
AxisRule OtherAxesRule(const OpCall& call, int /*input*/, int axis) {
  if (axis == call.attributes.Get<int64_t>("axis")) return {};
  return {AxisRule::Kind::kKeep, {axis}, axis};
}

// The length of the call's `axis`, if that is a known number of movable rows.
std::optional<int64_t> MovableLength(Lowering& lowering, const Operand& x,
                                     const Attributes& attributes) {
  const TensorType type = lowering.type(x);
  const auto* given = attributes.Find<int64_t>("axis");
  if (given == nullptr) return std::nullopt;
  const absl::StatusOr<int> axis = NormalizeAxis(*given, type.rank());
  if (!axis.ok() || !IsRowDim(type.shape[*axis])) return std::nullopt;
  return KnownLength(lowering.graph(), type.shape[*axis]);
}

bool SelectsAll(const Attributes& slice) {
  return slice.Get<int64_t>("start") == 0 &&
         slice.Find<int64_t>("stop") == nullptr &&
         slice.Get<int64_t>("step", 1) == 1;
}

absl::StatusOr<Operands> LowerSlice(Lowering& lowering, const Operands& in,
                                    const Attributes& attributes) {
  if (!SelectsAll(attributes)) {
    const std::optional<int64_t> rows =
        MovableLength(lowering, in[0], attributes);
    if (rows && attributes.Get<int64_t>("step", 1) > 0) {
      return Single(
          SliceRows(lowering, in[0], ResolveSlice(attributes, *rows)));
    }
    return EmitAlongAxis("slice", lowering, in, attributes, 0);
  }
  RETURN_IF_ERROR(NormalizeAxis(attributes.Get<int64_t>("axis"),
                                lowering.type(in[0]).rank())
                      .status());
  return in;
}

absl::StatusOr<TensorTypes> InferSlice(const OpCall& call) {
  ASSIGN_OR_RETURN(const int axis, CheckedAxis(call));
  if (call.attributes.Get<int64_t>("step", 1) == 0) {
    return PlanError("the step cannot be zero");
  }
  TensorType result = call.inputs[0];
  if (IsRowDim(result.shape[axis])) return NeedsWholeRowsError();
  result.shape[axis] = ResolveSlice(call.attributes, result.shape[axis]).count;
  return TensorTypes{std::move(result)};
}

absl::StatusOr<Operands> LowerTake(Lowering& lowering, Operands in,
                                   const Attributes& attributes) {
  const TensorType indices = lowering.type(in[1]);
  if (!IsInteger(indices.dtype)) {
    return PlanError("indices must be integers, not ", indices.dtype);
  }
  const std::optional<int64_t> rows =
      MovableLength(lowering, in[0], attributes);
  if (rows) {
    if (auto kept = TakeRisingRows(lowering, in[0], in[1]))
      return Single(*kept);
  }
  if (rows && indices == TensorType{DType::kInt64}) {
    const std::optional<Tensor> index = lowering.ValueOf(in[1]);
    const int64_t row = index ? *index->data<int64_t>() : *rows;
    if (row >= -*rows && row < *rows) {
      ASSIGN_OR_RETURN(
          in[0], SliceRows(lowering, in[0], {row < 0 ? row + *rows : row, 1}));
      in[1] = lowering.Integer(0);
    }
  }
  if (indices.dtype != DType::kInt64) {
    ASSIGN_OR_RETURN(in[1], lowering.Emit("astype", {in[1]},
                                          {{"dtype", DType::kInt64},
                                           {"overflow", "clamp"}}));
  }
  return EmitAlongAxis("take", lowering, std::move(in), attributes,
                       std::nullopt);
}

absl::StatusOr<TensorTypes> InferTake(const OpCall& call) {
  ASSIGN_OR_RETURN(const int axis, CheckedAxis(call));
  const TensorType& indices = call.inputs[1];
  RETURN_IF_ERROR(CheckDType(indices.dtype, {DType::kInt64}));
  TensorType result = call.inputs[0];
  result.shape.insert(result.shape.erase(result.shape.begin() + axis),
                      indices.shape.begin(), indices.shape.end());
  return TensorTypes{std::move(result)};
}

AxisRule TakeRule(const OpCall& call, int input, int axis) {
  const auto taken = static_cast<int>(call.attributes.Get<int64_t>("axis"));
  if (input == 1) {
    return {AxisRule::Kind::kKeep, {AxisRule::kNoAxis, axis}, taken + axis};
  }
  if (axis == taken) return {};
  return {AxisRule::Kind::kKeep,
          {axis, AxisRule::kNoAxis},
          axis < taken ? axis : axis + call.inputs[1].rank() - 1};
}

// Only rows can be filtered, so movable ones that were gathered, as for a sort,
// are split again.
absl::StatusOr<Operands> LowerCompress(Lowering& lowering, Operands in,
                                       const Attributes& attributes) {
  Graph& graph = lowering.graph();
  const Shape shape = lowering.type(in[0]).shape;
  const Shape mask = lowering.type(in[1]).shape;
  ASSIGN_OR_RETURN(const int axis,
                   NormalizeAxis(attributes.Get<int64_t>("axis"),
                                 static_cast<int>(shape.size())));
  const LevelsRef levels = in[0].levels;
  const bool are_whole =
      mask == Shape{shape[axis]} &&
      std::ranges::all_of(shape, [](int64_t dim) { return dim >= 0; });
  if (are_whole && std::ranges::any_of(graph.sources(), [](const Source& each) {
        return each.movable.has_value();
      })) {
    const int rows = graph.AddMovableRows({shape[axis]});
    ASSIGN_OR_RETURN(in[0], Scatter(lowering, in[0], axis, rows));
    ASSIGN_OR_RETURN(in[1], Scatter(lowering, in[1], 0, rows));
  }
  ASSIGN_OR_RETURN(Operands kept, EmitAlongAxis("compress", lowering,
                                                std::move(in), attributes, 0));
  kept[0].levels = levels;
  return kept;
}

// The graph gives the result its new row set.
absl::StatusOr<TensorTypes> InferCompress(const OpCall& call) {
  ASSIGN_OR_RETURN(const int axis, CheckedAxis(call));
  const TensorType& x = call.inputs[0];
  const TensorType& mask = call.inputs[1];
  if (mask.dtype != DType::kBool || mask.rank() != 1) {
    return PlanError("a filter must be a 1-D boolean array, not ",
                     TypeText(mask), "; compare first, as in x > 0");
  }
  if (x.shape[axis] != mask.shape[0]) {
    return MismatchError(x.shape[axis], mask.shape[0], x.shape, mask.shape);
  }
  if (!IsRowDim(mask.shape[0])) {
    return PlanError(
        "a computed mask can filter only the sites' rows, since the result's "
        "length is not known; compute the mask first, or use where");
  }
  return TensorTypes{x};
}

absl::StatusOr<TensorTypes> InferAlongAxis(const OpCall& call) {
  RETURN_IF_ERROR(CheckedAxis(call).status());
  const TensorType& x = call.inputs[0];
  if (!IsReal(x.dtype) || x.dtype == DType::kFloat16) {
    return PlanError("does not take ", x.dtype, " values");
  }
  return TensorTypes{x};
}

OpDef SortingOp(std::string_view name, bool gives_positions) {
  auto lower = [=](Lowering& lowering, Operands in,
                   const Attributes& attributes) -> absl::StatusOr<Operands> {
    const DType dtype = lowering.type(in[0]).dtype;
    if (dtype == DType::kFloat16) {
      ASSIGN_OR_RETURN(in[0], lowering.Cast(in[0], DType::kFloat32));
    }
    ASSIGN_OR_RETURN(in, EmitAlongAxis(name, lowering, in, attributes, -1));
    return Single(gives_positions ? in[0] : lowering.Cast(in[0], dtype));
  };
  auto infer = [=](const OpCall& call) {
    absl::StatusOr<TensorTypes> result = InferAlongAxis(call);
    if (result.ok() && gives_positions) (*result)[0].dtype = DType::kInt64;
    return result;
  };
  return {.name = name,
          .attributes = {kOptionalAxis},
          .lower = lower,
          .infer = infer,
          .axis_rule = OtherAxesRule};
}

OpDef RunningOp(std::string_view name) {
  auto lower = [=](Lowering& lowering, Operands in,
                   const Attributes& attributes) -> absl::StatusOr<Operands> {
    const DType dtype = lowering.type(in[0]).dtype;
    const DType wide = WidestOfKind(dtype);
    ASSIGN_OR_RETURN(in[0], lowering.Cast(in[0], wide));
    ASSIGN_OR_RETURN(
        in, EmitAlongAxis(name, lowering, in, attributes, std::nullopt));
    return Single(lowering.Cast(in[0], IsFloat(dtype) ? dtype : wide));
  };
  auto infer = [](const OpCall& call) -> absl::StatusOr<TensorTypes> {
    RETURN_IF_ERROR(
        CheckDType(call.inputs[0].dtype,
                   {DType::kFloat64, DType::kInt64, DType::kUint64}));
    return InferAlongAxis(call);
  };
  return {.name = name,
          .attributes = {kOptionalAxis},
          .lower = lower,
          .infer = infer,
          .axis_rule = OtherAxesRule};
}

absl::StatusOr<TensorTypes> InferArgwhere(const OpCall& call) {
  const TensorType& x = call.inputs[0];
  RETURN_IF_ERROR(CheckDType(x.dtype, {DType::kBool}));
  return TensorTypes{{DType::kInt64, {kUnknownDim, x.rank()}}};
}

absl::StatusOr<TensorTypes> InferDistinct(const OpCall& call) {
  const TensorType& x = call.inputs[0];
  if (!IsReal(x.dtype)) return CheckDType(x.dtype, {});
  return TensorTypes{{x.dtype, {kUnknownDim}}, {DType::kInt64, x.shape}};
}

absl::StatusOr<TensorTypes> InferDiag(const OpCall& call) {
  const TensorType& x = call.inputs[0];
  if (x.rank() == 1) return TensorTypes{{x.dtype, {x.shape[0], x.shape[0]}}};
  if (x.rank() == 2) {
    return TensorTypes{{x.dtype, {std::min(x.shape[0], x.shape[1])}}};
  }
  return PlanError("needs a vector or a matrix, not ", ShapeText(x.shape));
}

absl::StatusOr<Operands> LowerTrace(Lowering& lowering, const Operands& in,
                                    const Attributes&) {
  const TensorType type = lowering.type(in[0]);
  if (type.rank() != 2) {
    return PlanError("needs a matrix, not ", ShapeText(type.shape));
  }
  return Single(lowering.Call("sum", {lowering.Emit("diag", {in[0]})}));
}

}  // namespace

void DeclareIndexingOps(std::vector<OpDef>& ops) {
  ops.push_back({
      .name = "slice",
      .attributes = {{"axis", AttributeType::kInt, true},
                     {"start", AttributeType::kInt},
                     {"stop", AttributeType::kInt},
                     {"step", AttributeType::kInt}},
      .lower = LowerSlice,
      .infer = InferSlice,
      .axis_rule = OtherAxesRule,
      .element_flow = ElementFlow::kMoves,
  });
  ops.push_back({
      .name = "take",
      .inputs = {"x", "indices"},
      .attributes = {kOptionalAxis},
      .lower = LowerTake,
      .infer = InferTake,
      .axis_rule = TakeRule,
      .element_flow = ElementFlow::kMoves,
  });
  ops.push_back({
      .name = "compress",
      .inputs = {"x", "mask"},
      .attributes = {kOptionalAxis},
      .lower = LowerCompress,
      .infer = InferCompress,
      .axis_rule = [](const OpCall&, int, int axis) -> AxisRule {
        return {AxisRule::Kind::kFilter, {axis, 0}, axis};
      },
  });
  ops.push_back(SortingOp("sort", /*gives_positions=*/false));
  ops.push_back(SortingOp("argsort", /*gives_positions=*/true));
  ops.push_back(RunningOp("cumsum"));
  ops.push_back(RunningOp("cumprod"));
  ops.push_back({
      .name = "argwhere",
      .lower =
          [](Lowering& lowering, const Operands& in, const Attributes&) {
            return Single(lowering.Emit("argwhere",
                                        {lowering.Cast(in[0], DType::kBool)}));
          },
      .infer = InferArgwhere,
  });
  ops.push_back({.name = "distinct",
                 .outputs = {"values", "inverse"},
                 .infer = InferDistinct});
  ops.push_back({.name = "diag", .infer = InferDiag});
  ops.push_back({.name = "trace", .lower = LowerTrace});
}

}  // namespace insitu
