// ND4J's ops that rearrange, join and split arrays.
#include <algorithm>
#include <utility>

#include "common/ops/catalogue.h"
#include "common/ops/shape_rules.h"
#include "server/catalogue/mappings/nd4j_table.h"
#include "server/catalogue/mappings/recipes.h"

namespace insitu::nd4j {
namespace {

constexpr int64_t kMostParts = 1 << 16;

absl::StatusOr<Operands> Concat(Call& c) {
  if (c.Get<bool>("isDynamicAxis")) {
    RETURN_IF_ERROR(
        DecodeConstant({"concatDimension", Kind::kInteger}, c.in.back(), c));
    c.in.pop_back();
  }
  ASSIGN_OR_RETURN(const auto axis, c.Require<int64_t>("concatDimension"));
  // Scalars join as vectors.
  for (Operand& part : c.in) {
    if (c.lowering.type(part).rank() > 0) continue;
    ASSIGN_OR_RETURN(part, c.lowering.Reshape(part, {1}));
  }
  ASSIGN_OR_RETURN(const OpDef* join, FindOp("concatenate"));
  return c.lowering.Apply(*join, c.in, {{"axis", axis}});
}

// Of two inputs, the scalar is the axis.
absl::StatusOr<Operands> Split(Call& c) {
  if (c.in.size() == 2) {
    if (c.type(0).rank() == 0) std::swap(c.in[0], c.in[1]);
    RETURN_IF_ERROR(DecodeConstant({"dimensions", Kind::kInteger}, c.in[1], c));
  }
  ASSIGN_OR_RETURN(const auto count, c.Require<int64_t>("numSplit"));
  ASSIGN_OR_RETURN(
      const int64_t axis,
      NormalizeAxis(c.Get<int64_t>("dimensions"), c.type().rank()));
  const int64_t length = c.type().shape[axis];
  if (IsRowDim(length)) return NeedsWholeRowsError();
  if (count < 1 || count > kMostParts || length % count != 0) {
    return PlanError("`numSplit` must be from 1 to ", kMostParts,
                     " and divide the length ", length, ", not be ", count);
  }
  const int64_t size = length / count;
  Operands parts(count);
  for (int64_t i = 0; i < count; ++i) {
    ASSIGN_OR_RETURN(
        parts[i],
        c.Op("slice", {c.in[0]},
             {{"axis", axis}, {"start", i * size}, {"stop", (i + 1) * size}}));
  }
  return parts;
}

Expr Permute(Call& c) {
  const auto axes = c.Get<Ints>("axes");
  if (axes.empty()) return c.Op("transpose", {c.in[0]});
  return c.Op("transpose", {c.in[0]}, {{"axes", axes}});
}

Expr Reshape(Call& c) {
  auto listed = c.Get<Ints>("shapeArr");
  const bool is_ordered =
      !listed.empty() && (listed[0] == kRowMajor || listed[0] == kColumnMajor);
  const bool is_fortran = is_ordered && listed[0] == kColumnMajor;
  if (is_ordered) listed.erase(listed.begin());
  Ints shape = c.Get("shape", listed);
  if (!c.values.contains("shape") && !c.values.contains("shapeArr"))
    return PlanError("needs `shape`");
  if (!listed.empty() && listed != shape)
    return PlanError("`shape` and `shapeArr` differ");
  for (int64_t length : shape) {
    if (length < -1) return PlanError("a length cannot be ", length);
  }
  if (!is_fortran) return c.Op("reshape", {c.in[0]}, {{"shape", shape}});
  std::ranges::reverse(shape);
  return c.Op("transpose", {c.Op("reshape", {c.Op("transpose", {c.in[0]})},
                                 {{"shape", shape}})});
}

Expr ExpandDims(Call& c) {
  ASSIGN_OR_RETURN(const auto axis, c.Require<int64_t>("dimensions"));
  return c.Op("expand_dims", {c.in[0]}, {{"axis", Ints{axis}}});
}

// A chosen axis that is longer than 1 stays.
Expr Squeeze(Call& c) {
  const TensorType type = c.type();
  ASSIGN_OR_RETURN(Ints axes, NormalizeAxes(c.Get<Ints>("a"), type.rank()));
  if (axes.empty()) axes = AllAxes(type.rank());
  std::erase_if(axes, [&](int64_t axis) { return type.shape[axis] != 1; });
  return c.Op("squeeze", {c.in[0]}, {{"axis", axes}});
}

Expr Tile(Call& c) {
  ASSIGN_OR_RETURN(const auto repeats, c.Require<Ints>("dimensions"));
  Shape shape = c.type().shape;
  if (repeats.size() != shape.size() ||
      std::ranges::any_of(repeats, [](int64_t count) { return count < 0; })) {
    return PlanError("needs a count of 0 or more for each of the ",
                     shape.size(), " axes");
  }
  Expr tiled = c.in[0];
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (repeats[axis] == 1) continue;
    if (IsRowDim(shape[axis])) return NeedsWholeRowsError();
    Ints copies(shape.begin(), shape.end());
    std::ranges::replace_if(copies, IsRowDim, kRowAxisMarker);
    copies.insert(copies.begin() + axis, repeats[axis]);
    // This checks the limits, so the product below cannot overflow.
    ASSIGN_OR_RETURN(
        const Operand repeated,
        c.Op("broadcast_to",
             {c.Op("expand_dims", {tiled}, {{"axis", Ints{axis}}})},
             {{"shape", copies}}));
    shape[axis] *= repeats[axis];
    tiled = c.lowering.Reshape(repeated, shape);
  }
  return tiled;
}

Expr Reverse(Call& c) {
  ASSIGN_OR_RETURN(const Ints axes,
                   NormalizeAxes(c.Get<Ints>("dimensions"), c.type().rank()));
  Expr reversed = c.in[0];
  for (int64_t axis : axes)
    reversed = recipes::Flip(c.lowering, reversed, axis);
  return reversed;
}

}  // namespace

void DeclareShapes(Ops& ops) {
  const Slot axis = {"dimensions", Kind::kInteger};
  const Slot axes = {"dimensions", Kind::kList};
  ops.push_back({.name = "concat",
                 .inputs = {kInput, {"concatDimension"}},
                 .integers = {{"concatDimension", Kind::kInteger}},
                 .flags = {{"isDynamicAxis", Kind::kFlag}},
                 .is_variadic = true,
                 .lower_many = Concat});
  ops.push_back({.name = "stack",
                 .inputs = {kInput, {"inArrs"}},
                 .integers = {{"dimensions", Kind::kInteger, "axis"}},
                 .is_variadic = true,
                 .target = "stack"});
  ops.push_back({.name = "split",
                 .inputs = {{"a"}, {"b"}},
                 .integers = {{"numSplit", Kind::kInteger}, axis},
                 .outputs = {"outArrs"},
                 .lower_many = Split});
  const Slot order = {"permuteDims", Kind::kList, "axes"};
  ops.push_back({.name = "transpose",
                 .inputs = {kInput, order},
                 .integers = {Unlisted(order)},
                 .lower = Permute});
  ops.push_back({.name = "permute",
                 .inputs = {kInput, {"permutationVector", Kind::kList, "axes"}},
                 .integers = {{"reverseDims", Kind::kList, "axes"}},
                 .lower = Permute});
  ops.push_back({.name = "reshape",
                 .inputs = {kInput, {"shape", Kind::kList}},
                 .integers = {{"shapeArr", Kind::kList}},
                 .lower = Reshape});
  ops.push_back({.name = "expand_dims",
                 .inputs = {kInput, Unlisted(axis)},
                 .integers = {axis},
                 .flags = {kInPlace},
                 .lower = ExpandDims});
  ops.push_back({.name = "squeeze",
                 .inputs = {kInput, {"a", Kind::kList}},
                 .integers = {{"_a", Kind::kList, "a"}},
                 .lower = Squeeze});
  ops.push_back({.name = "tile",
                 .inputs = {kInput, {"reps_vector", Kind::kList, "dimensions"}},
                 .integers = {axes},
                 .flags = {{"is_static_reps", Kind::kUnused}},
                 .lower = Tile});
  ops.push_back({.name = "reverse",
                 .declaration = Descriptor::CONFIGURABLE_OP_IMPL,
                 .inputs = {kInput, axes},
                 .integers = {axes},
                 .types = {},
                 .lower = Reverse});
}

}  // namespace insitu::nd4j
