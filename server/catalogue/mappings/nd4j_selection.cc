// ND4J's ops that pick elements.
#include <algorithm>
#include <utility>

#include "common/ops/shape_rules.h"
#include "server/catalogue/mappings/nd4j_table.h"
#include "server/catalogue/mappings/recipes.h"

namespace insitu::nd4j {
namespace {

// The integers are all the beginnings and then all the sizes, or, beside
// beginnings that come as `b`, the sizes alone.
Expr Slice(Call& c) {
  const Shape shape = c.type().shape;
  const auto rank = std::ssize(shape);
  Ints listed_begins;
  auto listed_sizes = c.Get<Ints>("size");
  if (std::ssize(listed_sizes) == 2 * rank) {
    listed_begins.assign(listed_sizes.begin(), listed_sizes.begin() + rank);
    listed_sizes.erase(listed_sizes.begin(), listed_sizes.begin() + rank);
  }
  const Ints begins = c.Get("b", listed_begins);
  const Ints sizes = c.Get("e", listed_sizes);
  if (std::ssize(begins) != rank || std::ssize(sizes) != rank) {
    return PlanError("needs a beginning and a size for each of the ", rank,
                     " axes");
  }
  if ((!listed_begins.empty() && listed_begins != begins) ||
      (!listed_sizes.empty() && listed_sizes != sizes)) {
    return PlanError("`size` differs from `b` or `e`");
  }
  Expr part = c.in[0];
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t begin = begins[axis];
    const int64_t size = sizes[axis];
    if (begin == 0 && size == -1) continue;
    if (IsRowDim(shape[axis])) return NeedsWholeRowsError();
    if (begin < 0 || begin > shape[axis] || size < -1 ||
        size > shape[axis] - begin) {
      return PlanError("a slice of size ", size, " from ", begin,
                       " is out of bounds for axis ", axis, " with length ",
                       shape[axis]);
    }
    part = c.Op("slice", {part},
                {{"axis", axis},
                 {"start", begin},
                 {"stop", size == -1 ? shape[axis] : begin + size}});
  }
  return part;
}

// The integers are the axis, and then the indices unless those are an input.
Expr Gather(Call& c) {
  const auto listed = c.Get<Ints>("dimensions");
  if ((listed.size() > 1) == (c.in.size() > 1)) {
    return PlanError(
        "needs its indices once: as an input, or after the axis in "
        "`dimensions`");
  }
  if (listed.size() > 1) {
    c.in.push_back(c.lowering.Literal(
        listed.size() == 2 ? Tensor::Scalar(listed[1])
                           : Tensor::Vector(Dims(listed).subspan(1))));
  }
  return c.Op("take", {c.in[0], c.in[1]},
              {{"axis", listed.empty() ? 0 : listed[0]}});
}

// A vector chooses along the first axis, where NumPy's would along the last.
Expr Choose(Call& c) {
  if (c.in.size() == 1) return c.Op("argwhere", {c.in[0]});
  if (c.in.size() != 3) return PlanError("takes 1 or 3 inputs, not 2");
  Shape mask = c.type(0).shape;
  if (mask.size() == 1)
    mask.resize(std::max({c.type(1).rank(), c.type(2).rank(), 1}), 1);
  return c.Op("where", {c.lowering.Reshape(c.in[0], mask), c.in[1], c.in[2]});
}

// The elements of `x` at `positions` along the last axis.
Expr TakeAlongLastAxis(const Call& c, const Expr& positions) {
  Shape outer = c.type().shape;
  if (RowAxisOf(outer) >= 0)
    return RowAxisError("on a site's rows, `needSort` must be true");
  const int64_t length = std::exchange(outer.back(), 1);
  const Expr lines = c.lowering.Reshape(
      recipes::Arange(c.lowering, ElementCount(outer)), outer);
  const Expr offsets = c.Op("multiply", {lines, c.lowering.Integer(length)});
  return c.Op("take", {c.in[0], c.Op("add", {offsets, positions})});
}

absl::StatusOr<Operands> TopK(Call& c) {
  RETURN_IF_ERROR(NormalizeAxis(-1, c.type().rank()).status());
  const int64_t length = c.type().shape.back();
  if (IsRowDim(length)) return NeedsWholeRowsError();
  const auto k = c.Get<int64_t>("k", 1);
  if (k < 1 || k > length)
    return PlanError("`k` must be from 1 to ", length, ", not ", k);
  auto last_k = [&](const Expr& x) {
    return c.Op("slice", {recipes::Flip(c.lowering, x, -1)},
                {{"axis", int64_t{-1}}, {"stop", k}});
  };
  // Sorting from the far end puts the first of equal elements first.
  const Expr from_end =
      last_k(c.Op("argsort", {recipes::Flip(c.lowering, c.in[0], -1)}));
  Expr positions = c.Op("subtract", {c.lowering.Integer(length - 1), from_end});
  const bool by_value = c.Get("needSort", true);
  if (!by_value) positions = c.Op("sort", {positions});
  const Expr values = by_value ? last_k(c.Op("sort", {c.in[0]}))
                               : TakeAlongLastAxis(c, positions);
  Operands outputs(2);
  ASSIGN_OR_RETURN(outputs[0],
                   c.lowering.Cast(values, c.TakeDType(c.type().dtype)));
  ASSIGN_OR_RETURN(outputs[1], positions);
  return outputs;
}

absl::StatusOr<Operands> Unique(Call& c) {
  const DType dtype = c.type().dtype;
  if (const DType wanted = c.TakeDType(dtype); wanted != dtype) {
    return PlanError("gives ", dtype, " here, so `dtype` cannot be ", wanted);
  }
  ASSIGN_OR_RETURN(const Operand flat,
                   c.Op("reshape", {c.in[0]}, {{"shape", Ints{-1}}}));
  return c.lowering.EmitAll("distinct", {flat});
}

}  // namespace

void DeclareSelection(Ops& ops) {
  ops.push_back({.name = "slice",
                 .inputs = {kInput, {"b", Kind::kList}, {"e", Kind::kList}},
                 .integers = {{"size", Kind::kList}},
                 .lower = Slice});
  ops.push_back(
      {.name = "gather",
       .inputs = {kInput, {"indices"}, {"intArgs", Kind::kList, "dimensions"}},
       .integers = {{"dimensions", Kind::kList}},
       .flags = {kInPlace},
       .lower = Gather});
  ops.push_back({.name = "select",
                 .inputs = {{"cond"}, kInput, {"y"}},
                 .required_inputs = 3,
                 .lower = Choose});
  ops.push_back({.name = "Where",
                 .inputs = {{"condition"}, kInput, {"y"}},
                 .lower = Choose});
  const Slot k = {"k", Kind::kInteger};
  ops.push_back({.name = "top_k",
                 .inputs = {kInput, Unlisted(k)},
                 .integers = {k},
                 .flags = {{"needSort", Kind::kFlag}},
                 .outputs = {"values", "indices"},
                 .lower_many = TopK});
  ops.push_back({.name = "unique",
                 .outputs = {"values", "indices"},
                 .lower_many = Unique});
}

}  // namespace insitu::nd4j
