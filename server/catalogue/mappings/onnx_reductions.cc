// ONNX's reductions and softmaxes.
#include <algorithm>

#include "common/ops/shape_rules.h"
#include "server/catalogue/mappings/onnx_table.h"
#include "server/catalogue/mappings/recipes.h"

namespace insitu::native {
namespace {

// The attributes for one of our reductions.
absl::StatusOr<Attributes> Along(const Call& c) {
  ASSIGN_OR_RETURN(const std::optional<Ints> given, c.List("axes", 1));
  ASSIGN_OR_RETURN(Ints axes,
                   NormalizeAxes(given.value_or(Ints{}), c.type().rank()));
  if (axes.empty() && c.Int("noop_with_empty_axes") == 0)
    axes = AllAxes(c.type().rank());
  return Attributes{{"axis", axes}, {"keepdims", c.Int("keepdims") != 0}};
}

Expr Reduce(const Call& c, std::string_view op, const Expr& x) {
  ASSIGN_OR_RETURN(const Attributes along, Along(c));
  return c.Op(op, {x}, along);
}

bool IsEmpty(const Call& c) { return ElementCount(c.type().shape) == 0; }

// Integers stay as they are, so that their sums are exact.
Expr Widened(const Call& c) {
  return c.lowering.Cast(c.in[0], WidestOfKind(c.type().dtype));
}
Expr AsDouble(const Call& c) {
  return c.lowering.Cast(c.in[0], DType::kFloat64);
}

Expr ReduceSum(const Call& c) { return Reduce(c, "sum", c.in[0]); }
Expr ReduceProd(const Call& c) { return Reduce(c, "prod", c.in[0]); }
Expr ReduceL1(const Call& c) {
  return Reduce(c, "sum", c.Op("absolute", {c.in[0]}));
}
Expr ReduceSumSquare(const Call& c) {
  return Reduce(c, "sum", c.Op("square", {Widened(c)}));
}
Expr ReduceL2(const Call& c) {
  return c.Op("sqrt", {Reduce(c, "sum", c.Op("square", {AsDouble(c)}))});
}
Expr ReduceLogSum(const Call& c) {
  return c.Op("log", {Reduce(c, "sum", AsDouble(c))});
}

// Our own have no value for no elements.
template <bool kHighest>
Expr ReduceExtreme(const Call& c) {
  return IsEmpty(c) ? LeaveToRuntime()
                    : Reduce(c, kHighest ? "max" : "min", c.in[0]);
}

Expr ReduceMean(const Call& c) {
  if (IsFloat(c.type().dtype)) return Reduce(c, "mean", c.in[0]);
  ASSIGN_OR_RETURN(const Attributes along, Along(c));
  const Expr count =
      c.Op("size", {c.in[0]}, {{"axis", along.Get<Ints>("axis")}});
  return recipes::Quotient(
      c.lowering, ReduceSum(c),
      c.lowering.Cast(count, WidestOfKind(c.type().dtype)));
}

Expr ReduceLogSumExp(const Call& c) {
  const Expr x = AsDouble(c);
  if (IsEmpty(c)) return c.Op("log", {Reduce(c, "sum", x)});
  ASSIGN_OR_RETURN(Attributes along, Along(c));
  along.Set("keepdims", true);
  const Expr highest = c.Op("max", {x}, along);
  const Expr shift = c.Op(
      "where", {c.Op("isfinite", {highest}), highest, c.lowering.Integer(0)});
  ASSIGN_OR_RETURN(
      const Operand total,
      Reduce(c, "sum", c.Op("exp", {c.Op("subtract", {x, shift})})));
  return c.Op("add", {c.Op("log", {total}),
                      c.lowering.Reshape(shift, c.lowering.type(total).shape)});
}

template <bool kHighest>
Expr ArgExtreme(const Call& c) {
  const std::string_view op = kHighest ? "argmax" : "argmin";
  ASSIGN_OR_RETURN(const int64_t axis,
                   NormalizeAxis(c.Int("axis"), c.type().rank()));
  const Attributes along = {{"axis", Ints{axis}},
                            {"keepdims", c.Int("keepdims") != 0}};
  if (c.Int("select_last_index") == 0) return c.Op(op, {c.in[0]}, along);
  const Expr from_end =
      c.Op(op, {recipes::Flip(c.lowering, c.in[0], axis)}, along);
  return c.Op("subtract",
              {c.lowering.Integer(c.type().shape[axis] - 1), from_end});
}

// Before opset 13, all the axes from `axis` on count as one.
template <bool kTakeLog>
Expr Softmax(const Call& c) {
  constexpr int kFirstWithOneAxis = 13;
  ASSIGN_OR_RETURN(const int axis,
                   NormalizeAxis(c.Int("axis"), c.type().rank()));
  Ints axes =
      AllAxes(c.version() < kFirstWithOneAxis ? c.type().rank() : axis + 1);
  axes.erase(axes.begin(), axes.begin() + axis);
  return recipes::Softmax(c.lowering, c.in[0], axes, kTakeLog);
}

}  // namespace

Rules ReductionRules() {
  return {
      {"ReduceSum", 1, {}, ReduceSum},
      {"ReduceProd", 1, {}, ReduceProd},
      {"ReduceMean", 1, {}, ReduceMean},
      {"ReduceMax", 1, {}, ReduceExtreme<true>},
      {"ReduceMin", 1, {}, ReduceExtreme<false>},
      {"ReduceSumSquare", 1, {}, ReduceSumSquare},
      {"ReduceL1", 1, {}, ReduceL1},
      {"ReduceL2", 1, {}, ReduceL2},
      {"ReduceLogSum", 1, {}, ReduceLogSum},
      {"ReduceLogSumExp", 1, {}, ReduceLogSumExp},
      {"ArgMax", 1, {}, ArgExtreme<true>},
      {"ArgMin", 1, {}, ArgExtreme<false>},
      {"Softmax", 1, {}, Softmax<false>},
      {"LogSoftmax", 1, {}, Softmax<true>},
  };
}

}  // namespace insitu::native
