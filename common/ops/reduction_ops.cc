// Reductions. Their primitives run in the widest type of each kind, and take
// `axis` as a rising list.
#include <algorithm>
#include <limits>

#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/ops/lowering.h"
#include "common/ops/shape_rules.h"

namespace insitu {
namespace {

bool Has(const Ints& axes, int axis) {
  return std::ranges::count(axes, axis) > 0;
}

// A call of a reduction, with its axes made explicit.
struct Reduction {
  Lowering& lowering;
  Operand x;
  DType dtype;
  Ints axes;
  const Attributes& attributes;

  Expr Primitive(std::string_view op, const Expr& input,
                 bool skip_nan = false) const {
    return lowering.Emit(op, {input}, PrimitiveAttributes(skip_nan));
  }
  Attributes PrimitiveAttributes(bool skip_nan) const {
    Attributes result = {{"axis", axes}};
    if (skip_nan) result.Set("skip_nan", true);
    return result;
  }
  Expr As(DType target) const { return lowering.Cast(x, target); }
  Expr Count(const Expr& mask) const {
    return Primitive("sum", lowering.Cast(mask, DType::kInt64));
  }
  // With NaNs as zeros if they are skipped.
  Expr Sum(DType wide, bool skip_nan) const {
    if (!skip_nan || !IsFloat(dtype)) return Primitive("sum", As(wide));
    return Primitive("sum",
                     lowering.Call("where", {lowering.Call("isnan", {x}),
                                             lowering.Integer(0), As(wide)}));
  }
  Expr AsStatistic(const Expr& result) const {
    return lowering.Cast(result, IsFloat(dtype) ? dtype : DType::kFloat64);
  }
};

using Reducer = std::function<Expr(const Reduction&)>;

absl::StatusOr<Ints> ChosenAxes(const Attributes& attributes, int rank) {
  ASSIGN_OR_RETURN(Ints axes,
                   NormalizeAxes(attributes.Get("axis", AllAxes(rank)), rank));
  std::ranges::sort(axes);
  return axes;
}

Expr LowerReduction(const Reducer& reduce, Lowering& lowering, const Operand& x,
                    const Attributes& attributes) {
  TensorType type = lowering.type(x);
  if (!IsReal(type.dtype)) {
    return PlanError("does not take ", type.dtype, " values");
  }
  ASSIGN_OR_RETURN(const Ints axes, ChosenAxes(attributes, type.rank()));
  Expr result = reduce({lowering, x, type.dtype, axes, attributes});
  if (!attributes.Get<bool>("keepdims")) return result;
  for (int64_t axis : axes) type.shape[axis] = 1;
  return lowering.Reshape(result, type.shape);
}

Reducer Sum(bool skip_nan) {
  return [=](const Reduction& r) {
    Expr sum = r.Sum(WidestOfKind(r.dtype), skip_nan);
    return IsFloat(r.dtype) ? r.AsStatistic(sum) : sum;
  };
}

Expr Product(const Reduction& r) {
  Expr product = r.Primitive("prod", r.As(WidestOfKind(r.dtype)));
  return IsFloat(r.dtype) ? r.AsStatistic(product) : product;
}

Reducer Mean(bool skip_nan) {
  return [=](const Reduction& r) {
    Lowering& lowering = r.lowering;
    const Expr count =
        skip_nan && IsFloat(r.dtype)
            ? r.Count(
                  lowering.Call("logical_not", {lowering.Call("isnan", {r.x})}))
            : lowering.Call("size", {r.x}, {{"axis", r.axes}});
    return r.AsStatistic(
        lowering.Call("divide", {r.Sum(DType::kFloat64, skip_nan), count}));
  };
}

Reducer Spread(bool skip_nan, bool take_root) {
  return [=](const Reduction& r) -> Expr {
    Lowering& lowering = r.lowering;
    const bool skips = skip_nan && IsFloat(r.dtype);
    ASSIGN_OR_RETURN(const Operand wide, r.As(DType::kFloat64));
    ASSIGN_OR_RETURN(
        const Operands moments,
        lowering.EmitAll("moments", {wide}, r.PrimitiveAttributes(skips)));
    const Expr freedom = lowering.Call(
        "subtract",
        {moments[0], lowering.Float(r.attributes.Get<double>("ddof"))});
    // With no degrees of freedom, NumPy's var divides by 0 and nanvar by NaN.
    const Operand none =
        lowering.Float(skips ? std::numeric_limits<double>::quiet_NaN() : 0);
    const Expr divisor = lowering.Call(
        "where", {lowering.Call("greater", {freedom, lowering.Integer(0)}),
                  freedom, none});
    const Expr variance = lowering.Call("divide", {moments[1], divisor});
    return r.AsStatistic(take_root ? lowering.Call("sqrt", {variance})
                                   : variance);
  };
}

Reducer Extreme(std::string_view primitive, bool skip_nan) {
  return [=](const Reduction& r) {
    const bool skips = skip_nan || r.attributes.Get<bool>("skip_nan");
    return r.lowering.Cast(
        r.Primitive(primitive, r.As(WidestOfKind(r.dtype)), skips), r.dtype);
  };
}

Reducer Position(std::string_view primitive) {
  return [=](const Reduction& r) {
    return r.Primitive(primitive, r.As(WidestOfKind(r.dtype)));
  };
}

Expr Any(const Reduction& r) { return r.Primitive("any", r.As(DType::kBool)); }

Expr All(const Reduction& r) {
  return r.lowering.Call(
      "logical_not",
      {r.Primitive("any", r.lowering.Call("logical_not", {r.x}))});
}

Expr CountNonzero(const Reduction& r) { return r.Count(r.As(DType::kBool)); }

// The input's shape less the reduced axes.
absl::StatusOr<Shape> ReducedShape(const OpCall& call,
                                   std::initializer_list<DType> dtypes) {
  const TensorType& x = call.inputs[0];
  if (dtypes.size() > 0) {
    RETURN_IF_ERROR(CheckDType(x.dtype, dtypes));
  }
  ASSIGN_OR_RETURN(const Ints axes, ChosenAxes(call.attributes, x.rank()));
  const auto* given = call.attributes.Find<Ints>("axis");
  if (given == nullptr || *given != axes ||
      call.attributes.Get<bool>("keepdims")) {
    return PlanError("a primitive needs a rising `axis` list and no keepdims");
  }
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!Has(axes, axis)) shape.push_back(x.shape[axis]);
  }
  return shape;
}

absl::StatusOr<Shape> ReducedWideShape(const OpCall& call) {
  return ReducedShape(call, {DType::kFloat64, DType::kInt64, DType::kUint64});
}

absl::StatusOr<TensorTypes> InferSameType(const OpCall& call) {
  ASSIGN_OR_RETURN(Shape shape, ReducedWideShape(call));
  return TensorTypes{{call.inputs[0].dtype, std::move(shape)}};
}

absl::StatusOr<TensorTypes> InferAny(const OpCall& call) {
  ASSIGN_OR_RETURN(Shape shape, ReducedShape(call, {DType::kBool}));
  return TensorTypes{{DType::kBool, std::move(shape)}};
}

absl::StatusOr<TensorTypes> InferMoments(const OpCall& call) {
  ASSIGN_OR_RETURN(const Shape shape, ReducedShape(call, {DType::kFloat64}));
  return TensorTypes(2, {DType::kFloat64, shape});
}

absl::StatusOr<TensorTypes> InferPosition(const OpCall& call) {
  ASSIGN_OR_RETURN(Shape shape, ReducedWideShape(call));
  if (!shape.empty() && call.attributes.Get<Ints>("axis").size() != 1) {
    return PlanError("takes one axis, or none");
  }
  return TensorTypes{{DType::kInt64, std::move(shape)}};
}

AxisRule ReductionRule(const OpCall& call, int /*input*/, int axis) {
  const auto axes = call.attributes.Get<Ints>("axis");
  if (Has(axes, axis)) return {AxisRule::Kind::kReduce, {axis}};
  const auto before = std::ranges::lower_bound(axes, axis) - axes.begin();
  return {AxisRule::Kind::kKeep, {axis}, axis - static_cast<int>(before)};
}

// The gate counts non-zero rows, which says nothing about a product: rows of
// ones would hide nobody.
absl::StatusOr<TensorTypes> InferProduct(const OpCall& call) {
  ASSIGN_OR_RETURN(TensorTypes types, InferSameType(call));
  if (RowAxisOf(call.inputs[0].shape) >= 0 && RowAxisOf(types[0].shape) < 0) {
    return RowAxisError(
        "sites release no product over their rows; add up logarithms instead");
  }
  return types;
}

AxisRule ProductRule(const OpCall& call, int input, int axis) {
  AxisRule rule = ReductionRule(call, input, axis);
  return rule.RemovesAxis() ? AxisRule{} : std::move(rule);
}

template <AdditiveForm kForm>
Disclosure NeedsSupport(const OpCall& call) {
  return {.support = true,
          .skips_nan = call.attributes.Get<bool>("skip_nan"),
          .additive = kForm};
}

Disclosure NeedsExtremes(const OpCall&) {
  return {.permission = kExtremesPermission};
}

absl::StatusOr<Operands> LowerSize(Lowering& lowering, const Operands& in,
                                   const Attributes& attributes) {
  const TensorType type = lowering.type(in[0]);
  ASSIGN_OR_RETURN(const Ints axes, ChosenAxes(attributes, type.rank()));
  Shape lengths;
  for (int64_t axis : axes) lengths.push_back(type.shape[axis]);
  if (std::ranges::all_of(lengths, [](int64_t dim) { return dim >= 0; })) {
    return Operands{lowering.Integer(ElementCount(lengths))};
  }
  return lowering.EmitAll("size", in, {{"axis", axes}});
}

OpDef SizeOp() {
  return {
      .name = "size",
      .attributes = {{"axis", AttributeType::kInts}},
      .lower = LowerSize,
      .infer = [](const OpCall& call) -> absl::StatusOr<TensorTypes> {
        RETURN_IF_ERROR(ReducedShape(call, {}).status());
        return TensorTypes{{DType::kInt64}};
      },
      .axis_rule = [](const OpCall& call, int, int axis) -> AxisRule {
        if (!Has(call.attributes.Get<Ints>("axis"), axis)) return {};
        return {AxisRule::Kind::kExtent, {axis}};
      },
      .disclosure =
          [](const OpCall&) {
            return Disclosure{.additive = AdditiveForm::kSums};
          },
  };
}

}  // namespace

void DeclareReductionOps(std::vector<OpDef>& ops) {
  const AttributeSpec axis = {"axis", AttributeType::kInts};
  const AttributeSpec skip_nan = {"skip_nan", AttributeType::kBool};
  auto declare = [&](std::string_view name, const Reducer& reduce) -> OpDef& {
    return ops.emplace_back(OpDef{
        .name = name,
        .attributes = {axis, {"keepdims", AttributeType::kBool}},
        .lower = [=](Lowering& lowering, const Operands& in,
                     const Attributes& attributes) {
          return Single(LowerReduction(reduce, lowering, in[0], attributes));
        }});
  };
  auto primitive = [](OpDef& op, auto infer, auto disclosure) -> OpDef& {
    op.infer = infer;
    op.axis_rule = ReductionRule;
    op.disclosure = disclosure;
    return op;
  };

  primitive(declare("sum", Sum(false)), InferSameType,
            NeedsSupport<AdditiveForm::kSums>);
  primitive(declare("any", Any), InferAny, NeedsSupport<AdditiveForm::kSums>);
  for (std::string_view name : {"min", "max"}) {
    primitive(declare(name, Extreme(name, false)), InferSameType, NeedsExtremes)
        .attributes.push_back(skip_nan);
  }
  for (std::string_view name : {"argmin", "argmax"}) {
    primitive(declare(name, Position(name)), InferPosition, NeedsExtremes);
  }
  primitive(ops.emplace_back(OpDef{.name = "moments",
                                   .attributes = {axis, skip_nan},
                                   .outputs = {"count", "squared_deviations"}}),
            InferMoments, NeedsSupport<AdditiveForm::kMoments>);
  ops.push_back(SizeOp());
  OpDef& product = declare("prod", Product);
  product.infer = InferProduct;
  product.axis_rule = ProductRule;

  declare("nansum", Sum(true));
  declare("mean", Mean(false));
  declare("nanmean", Mean(true));
  declare("nanmin", Extreme("min", true));
  declare("nanmax", Extreme("max", true));
  declare("all", All);
  declare("count_nonzero", CountNonzero);
  const AttributeSpec ddof = {"ddof", AttributeType::kFloat};
  declare("var", Spread(false, false)).attributes.push_back(ddof);
  declare("std", Spread(false, true)).attributes.push_back(ddof);
  declare("nanvar", Spread(true, false)).attributes.push_back(ddof);
  declare("nanstd", Spread(true, true)).attributes.push_back(ddof);
}

}  // namespace insitu
