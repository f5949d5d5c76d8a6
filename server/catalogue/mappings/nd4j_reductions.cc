// ND4J's reductions and running totals.
#include <algorithm>
#include <limits>

#include "common/ops/shape_rules.h"
#include "server/catalogue/mappings/nd4j_table.h"
#include "server/catalogue/mappings/recipes.h"

namespace insitu::nd4j {
namespace {

constexpr Slot kDimensions = {"dimensions", Kind::kList};
constexpr Slot kKeepDims = {"keepDims", Kind::kFlag};
constexpr Slot kBiasCorrected = {"biasCorrected", Kind::kFlag};

// No axes means all, and so does Java's Integer.MAX_VALUE.
bool MeansAllAxes(const Ints& axes) {
  return axes.empty() || axes == Ints{std::numeric_limits<int32_t>::max()};
}

absl::StatusOr<Ints> RisingAxes(const Call& c) {
  const auto given = c.Get<Ints>("dimensions");
  if (MeansAllAxes(given)) return AllAxes(c.type().rank());
  ASSIGN_OR_RETURN(Ints axes, NormalizeAxes(given, c.type().rank()));
  std::ranges::sort(axes);
  return axes;
}

Expr Reduce(const Call& c, std::string_view op, const Expr& x,
            Attributes attributes = {}) {
  ASSIGN_OR_RETURN(const Ints axes, RisingAxes(c));
  attributes.Set("axis", axes);
  attributes.Set("keepdims", c.Get<bool>("keepDims"));
  return c.Op(op, {x}, attributes);
}

Expr Sum(Call& c) { return Reduce(c, "sum", c.in[0]); }
Expr Product(Call& c) { return Reduce(c, "prod", c.in[0]); }
Expr Mean(Call& c) { return Reduce(c, "mean", c.in[0]); }
Expr Max(Call& c) { return Reduce(c, "max", c.in[0]); }
Expr Min(Call& c) { return Reduce(c, "min", c.in[0]); }

Expr Norm(Call& c) {
  const Expr squares =
      c.Op("square", {c.lowering.Cast(c.in[0], DType::kFloat64)});
  return c.Op("sqrt", {Reduce(c, "sum", squares)});
}

template <bool kTakeRoot>
Expr Spread(Call& c) {
  return Reduce(c, kTakeRoot ? "std" : "var", c.in[0],
                {{"ddof", c.Get<bool>("biasCorrected") ? 1.0 : 0.0}});
}

// The input with some of its axes moved to the end and made into one.
struct Merged {
  Expr array;
  Ints order;
  // After the move, and before the merge.
  Shape shape;
};

Merged MergeAxes(const Call& c, const Ints& axes) {
  Merged merged = {c.in[0], AllAxes(c.type().rank())};
  std::erase_if(merged.order, [&](int64_t axis) {
    return std::ranges::count(axes, axis) > 0;
  });
  const size_t others = merged.order.size();
  merged.order.insert(merged.order.end(), axes.begin(), axes.end());
  for (int64_t axis : merged.order)
    merged.shape.push_back(c.type().shape[axis]);
  Shape flat(merged.shape.begin(), merged.shape.begin() + others);
  flat.push_back(recipes::MergedLength(Dims(merged.shape).subspan(others)));
  merged.array = c.lowering.Reshape(
      c.Op("transpose", {c.in[0]}, {{"axes", merged.order}}), flat);
  return merged;
}

// Along several axes, the position counts through them in row-major order.
template <bool kHighest>
Expr Position(Call& c) {
  const std::string_view op = kHighest ? "argmax" : "argmin";
  if (MeansAllAxes(c.Get<Ints>("dimensions"))) return c.Op(op, {c.in[0]});
  ASSIGN_OR_RETURN(const Ints axes, RisingAxes(c));
  Shape kept = c.type().shape;
  if (axes.size() == 1 || axes.size() == kept.size())
    return Reduce(c, op, c.in[0]);
  Expr positions = c.Op(op, {MergeAxes(c, axes).array}, {{"axis", Ints{-1}}});
  if (!c.Get<bool>("keepDims")) return positions;
  for (int64_t axis : axes) kept[axis] = 1;
  return c.lowering.Reshape(positions, kept);
}

// Moves each element one place along the last axis, after a `first`.
Expr ShiftIn(const Call& c, const Operand& x, int64_t first) {
  Attributes last = {{"axis", int64_t{-1}}, {"stop", int64_t{1}}};
  const Expr head =
      c.Op("full_like", {c.Op("slice", {x}, last), c.lowering.Integer(first)});
  last.Set("stop", int64_t{-1});
  return c.Op("concatenate", {head, c.Op("slice", {x}, last)},
              {{"axis", int64_t{-1}}});
}

// Runs through all the chosen axes in row-major order, and keeps the shape.
template <bool kMultiplies>
Expr Running(Call& c) {
  ASSIGN_OR_RETURN(const Ints axes, RisingAxes(c));
  const Merged merged = MergeAxes(c, axes);
  const bool reverse = c.Get<bool>("reverse");
  auto turn = [&](const Expr& x) {
    return reverse ? recipes::Flip(c.lowering, x, -1) : x;
  };
  ASSIGN_OR_RETURN(Operand terms, turn(merged.array));
  if (c.Get<bool>("exclusive")) {
    ASSIGN_OR_RETURN(terms, ShiftIn(c, terms, kMultiplies ? 1 : 0));
  }
  const Expr totals = turn(c.Op(kMultiplies ? "cumprod" : "cumsum", {terms},
                                {{"axis", int64_t{-1}}}));
  Ints back(merged.order.size());
  for (int axis = 0; axis < std::ssize(back); ++axis)
    back[merged.order[axis]] = axis;
  return c.Op("transpose", {c.lowering.Reshape(totals, merged.shape)},
              {{"axes", back}});
}

}  // namespace

void DeclareReductions(Ops& ops) {
  Op op = {.inputs = {kInput, kDimensions},
           .integers = {kDimensions},
           .flags = {kKeepDims}};
  DeclareAlike(
      ops, op,
      {{"argmax", {}, Position<true>}, {"argmin", {}, Position<false>}});
  op.doubles = {Unlisted(kKeepDims)};
  DeclareAlike(ops, op,
               {{"reduce_mean", {}, Mean},
                {"reduce_max", {}, Max},
                {"reduce_min", {}, Min}});
  op.keeps_type = true;
  DeclareAlike(ops, op,
               {{"reduce_sum", {}, Sum}, {"reduce_prod", {}, Product}});
  op.conversion = Conversion::kFloat;
  DeclareAlike(ops, op, {{"reduce_norm2", {}, Norm}});

  DeclareAlike(ops,
               {.inputs = {kInput, kDimensions},
                .integers = {Unlisted(kDimensions)},
                .doubles = {kKeepDims, kBiasCorrected},
                .flags = {Unlisted(kKeepDims), Unlisted(kBiasCorrected)}},
               {{"reduce_variance", {}, Spread<false>},
                {"reduce_stdev", {}, Spread<true>}});

  const Slot exclusive = {"exclusive", Kind::kFlag};
  const Slot reverse = {"reverse", Kind::kFlag};
  DeclareAlike(
      ops,
      {.declaration = Descriptor::CONFIGURABLE_OP_IMPL,
       .inputs = {kInput, kDimensions},
       .integers = {exclusive, reverse, kDimensions},
       .flags = {exclusive, reverse},
       .types = {},
       .keeps_type = true},
      {{"cumsum", {}, Running<false>}, {"cumprod", {}, Running<true>}});
}

}  // namespace insitu::nd4j
