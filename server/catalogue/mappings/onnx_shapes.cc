// ONNX's ops that cast, move and measure tensors.
#include <algorithm>
#include <limits>
#include <utility>

#include "common/ops/catalogue.h"
#include "common/ops/shape_rules.h"
#include "server/catalogue/mappings/onnx_lengths.h"
#include "server/catalogue/mappings/onnx_table.h"
#include "server/catalogue/mappings/recipes.h"

namespace insitu::native {
namespace {

Expr Identity(const Call& c) { return c.in[0]; }

Expr CastTo(const Call& c, DType dtype) {
  if (!IsReal(dtype)) return LeaveToRuntime();
  return WithLengths(c, c.lowering.Cast(c.in[0], dtype),
                     IsSigned(dtype) ? LengthsOf(c, 0) : std::nullopt);
}

Expr Cast(const Call& c) {
  ASSIGN_OR_RETURN(const DType dtype, DTypeFromNumber(c.Int("to")));
  return CastTo(c, dtype);
}

Expr CastLike(const Call& c) { return CastTo(c, c.type(1).dtype); }

Expr ShapeOf(const Call& c) {
  const Shape shape = c.type().shape;
  Attributes bounds = {{"start", c.Int("start")}};
  if (c.Find("end") != nullptr) bounds.Set("stop", c.Int("end"));
  const SliceRange range = ResolveSlice(bounds, std::ssize(shape));
  Ints lengths(shape.begin() + range.start,
               shape.begin() + range.start + range.count);
  const int row_axis = RowAxisOf(lengths);
  Expr result = c.lowering.Literal(Tensor::Vector<int64_t>(lengths));
  if (row_axis < 0) return result;
  const Expr rows =
      c.Op("size", {c.in[0]}, {{"axis", Ints{range.start + row_axis}}});
  result = c.Op("where",
                {c.Op("less", {result, c.lowering.Integer(0)}), rows, result});
  lengths[row_axis] = kRowCount;
  return WithLengths(c, std::move(result), std::move(lengths));
}

Expr Transpose(const Call& c) {
  ASSIGN_OR_RETURN(const std::optional<Ints> order, c.List("perm", 1));
  if (!order) return c.Op("transpose", {c.in[0]});
  if (!std::ranges::is_permutation(*order, AllAxes(c.type().rank()))) {
    return PlanError("`perm` must name each of the ", c.type().rank(),
                     " axes once");
  }
  return c.Op("transpose", {c.in[0]}, {{"axes", *order}});
}

Expr Reshape(const Call& c) {
  const TensorType x = c.type();
  std::optional<Ints> shape =
      recipes::KnownIntegers(c.lowering, c.in[1], kMaxRank);
  if (!shape || c.type(1).rank() != 1) return LeaveToRuntime();
  for (int axis = 0; axis < std::ssize(*shape); ++axis) {
    int64_t& length = (*shape)[axis];
    if (length == kRowCount) {
      if (!CountsRowsOf(c, c.in[1], x))
        return RowAxisError(
            "`shape` holds the number of rows of another row set than the "
            "input's");
      length = kRowAxisMarker;
    } else if (length == 0 && c.Int("allowzero") == 0) {
      if (axis >= x.rank())
        return PlanError("a 0 in `shape` has no axis of ", ShapeText(x.shape),
                         " to copy");
      length = IsRowDim(x.shape[axis]) ? kRowAxisMarker : x.shape[axis];
    } else if (length < -1) {
      return PlanError("a length cannot be ", length);
    }
  }
  return WithLengths(c, c.Op("reshape", {c.in[0]}, {{"shape", *shape}}),
                     LengthsOf(c, 0));
}

Expr Flatten(const Call& c) {
  const TensorType x = c.type();
  int64_t axis = c.Int("axis");
  if (axis != x.rank()) {
    ASSIGN_OR_RETURN(axis, NormalizeAxis(axis, x.rank()));
  }
  return c.lowering.Reshape(
      c.in[0], {recipes::MergedLength(Dims(x.shape).first(axis)),
                recipes::MergedLength(Dims(x.shape).subspan(axis))});
}

Expr Squeeze(const Call& c) {
  ASSIGN_OR_RETURN(const std::optional<Ints> axes, c.List("axes", 1));
  // The standard does not say whether that means all axes or none.
  if (axes && axes->empty()) return LeaveToRuntime();
  return WithLengths(c,
                     c.Op("squeeze", {c.in[0]},
                          axes ? Attributes{{"axis", *axes}} : Attributes{}),
                     LengthsOf(c, 0));
}

Expr Unsqueeze(const Call& c) {
  ASSIGN_OR_RETURN(const std::optional<Ints> axes, c.List("axes", 1));
  if (!axes) return PlanError("needs `axes`");
  return WithLengths(c, c.Op("expand_dims", {c.in[0]}, {{"axis", *axes}}),
                     LengthsOf(c, 0));
}

Expr Concat(const Call& c) {
  if (c.Find("axis") == nullptr) return PlanError("needs `axis`");
  ASSIGN_OR_RETURN(const OpDef* join, FindOp("concatenate"));
  ASSIGN_OR_RETURN(Operands joined,
                   c.lowering.Apply(*join, c.in, {{"axis", c.Int("axis")}}));
  Ints lengths;
  for (size_t i = 0; i < c.in.size(); ++i) {
    const std::optional<Ints> part = LengthsOf(c, i);
    if (!part) return joined[0];
    lengths.insert(lengths.end(), part->begin(), part->end());
  }
  return WithLengths(c, joined[0], std::move(lengths));
}

Ints SliceOfList(const Ints& list, const Attributes& slice) {
  const SliceRange range = ResolveSlice(slice, std::ssize(list));
  Ints part(range.count);
  for (int64_t i = 0; i < range.count; ++i)
    part[i] = list[range.start + i * range.step];
  return part;
}

Expr Slice(const Call& c) {
  const TensorType x = c.type();
  ASSIGN_OR_RETURN(const std::optional<Ints> starts, c.List("starts", 1));
  ASSIGN_OR_RETURN(const std::optional<Ints> ends, c.List("ends", 2));
  ASSIGN_OR_RETURN(const std::optional<Ints> given_axes, c.List("axes", 3));
  ASSIGN_OR_RETURN(const std::optional<Ints> given_steps, c.List("steps", 4));
  if (!starts || !ends) return PlanError("needs `starts` and `ends`");
  const size_t count = starts->size();
  ASSIGN_OR_RETURN(
      const Ints axes,
      NormalizeAxes(given_axes.value_or(AllAxes(static_cast<int>(count))),
                    x.rank()));
  const Ints steps = given_steps.value_or(Ints(count, 1));
  if (ends->size() != count || axes.size() != count || steps.size() != count) {
    return PlanError("`starts`, `ends`, `axes` and `steps` differ in length");
  }
  Expr part = c.in[0];
  std::optional<Ints> lengths = LengthsOf(c, 0);
  for (size_t i = 0; i < count; ++i) {
    const int64_t length = x.shape[axes[i]];
    // Going backwards from before the start, Python takes nothing and ONNX the
    // first.
    const int64_t start =
        !IsRowDim(length) && (*starts)[i] < -length ? 0 : (*starts)[i];
    Attributes slice = {
        {"axis", axes[i]}, {"start", start}, {"step", steps[i]}};
    if (steps[i] < 0 || (*ends)[i] != std::numeric_limits<int64_t>::max())
      slice.Set("stop", (*ends)[i]);
    ASSIGN_OR_RETURN(part, c.Op("slice", {part}, slice));
    if (lengths) lengths = SliceOfList(*lengths, slice);
  }
  return WithLengths(c, std::move(part), std::move(lengths));
}

Expr Gather(const Call& c) {
  Expr taken = c.Op("take", {c.in[0], c.in[1]}, {{"axis", c.Int("axis")}});
  const std::optional<Ints> lengths = LengthsOf(c, 0);
  std::optional<Ints> picked = lengths ? LengthsOf(c, 1) : std::nullopt;
  if (!picked) return taken;
  const auto count = std::ssize(*lengths);
  for (int64_t& index : *picked) {
    if (index < -count || index >= count) return taken;
    index = (*lengths)[index < 0 ? index + count : index];
  }
  return WithLengths(c, std::move(taken), std::move(picked));
}

// Only a filter of a site's rows has a result whose shape a plan can state.
Expr Compress(const Call& c) {
  if (RowAxisOf(c.type(1).shape) < 0) return LeaveToRuntime();
  const Expr x = c.Find("axis") != nullptr
                     ? c.in[0]
                     : c.Op("reshape", {c.in[0]}, {{"shape", Ints{-1}}});
  return c.Op("compress", {x, c.in[1]}, {{"axis", c.Int("axis")}});
}

}  // namespace

Rules ShapeRules() {
  constexpr Role kAnyType = Role::kAnyType;
  return {
      {"Identity", 1, {}, Identity, kAnyType},
      {"Cast", 6, {}, Cast},
      {"CastLike", 15, {}, CastLike},
      {"Shape", 1, {}, ShapeOf, kAnyType},
      {"Size", 1, "size", nullptr, kAnyType},
      {"Transpose", 1, {}, Transpose, kAnyType},
      {"Reshape", 5, {}, Reshape, kAnyType},
      {"Flatten", 1, {}, Flatten, kAnyType},
      {"Squeeze", 1, {}, Squeeze, kAnyType},
      {"Unsqueeze", 1, {}, Unsqueeze, kAnyType},
      {"Concat", 4, {}, Concat, kAnyType},
      {"Slice", 1, {}, Slice, kAnyType},
      {"Gather", 1, {}, Gather, kAnyType},
      {"Compress", 9, {}, Compress, kAnyType},
  };
}

}  // namespace insitu::native
