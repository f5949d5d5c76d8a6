#include "server/catalogue/mappings/recipes.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "common/base/errors.h"
#include "common/ops/shape_rules.h"

namespace insitu::recipes {

bool HasUnknownLength(const Lowering& lowering, const Operand& x) {
  return std::ranges::count(lowering.type(x).shape, kUnknownDim) > 0;
}

std::optional<Ints> KnownIntegers(Lowering& lowering, const Operand& x,
                                  int64_t limit) {
  if (x.lengths) return x.lengths;
  const TensorType type = lowering.type(x);
  if (!IsInteger(type.dtype) || ElementCount(type.shape) > limit) {
    return std::nullopt;
  }
  const std::optional<Tensor> value = lowering.ValueOf(x);
  if (!value) return std::nullopt;
  Ints elements;
  VisitArithmetic(type.dtype, [&]<typename T>() {
    elements.assign(value->data<T>(), value->data<T>() + value->size());
  });
  for (int64_t& element : elements) {
    if (IsUnsigned(type.dtype) && element < 0) {
      element = std::numeric_limits<int64_t>::max();
    }
    // As an axis, a length or a bound, it means the same as its neighbour.
    if (element == Operand::kRowCount) ++element;
  }
  return elements;
}

double LargestFinite(DType dtype) {
  if (dtype == DType::kFloat16) return 65504;
  return dtype == DType::kFloat32 ? std::numeric_limits<float>::max()
                                  : std::numeric_limits<double>::max();
}

Expr Arange(Lowering& lowering, int64_t count) {
  const Operand one = lowering.Integer(1);
  const Expr ones =
      lowering.Call("broadcast_to", {one}, {{"shape", Ints{count}}});
  return lowering.Call("subtract", {lowering.Call("cumsum", {ones}), one});
}

Expr Flip(Lowering& lowering, const Expr& x, int64_t axis) {
  return lowering.Call("slice", {x}, {{"axis", axis}, {"step", int64_t{-1}}});
}

Expr TransposeMatrices(Lowering& lowering, const Expr& x) {
  if (!x.ok() || lowering.type(*x).rank() < 2) return x;
  return lowering.Call("swapaxes", {x},
                       {{"axis1", int64_t{-2}}, {"axis2", int64_t{-1}}});
}

int64_t MergedLength(Dims shape) {
  const int row_axis = RowAxisOf(shape);
  return row_axis >= 0 ? shape[row_axis] : ElementCount(shape);
}

Expr Quotient(Lowering& lowering, const Expr& x, const Expr& y) {
  RETURN_IF_ERROR(x.status());
  if (!IsInteger(lowering.type(*x).dtype))
    return lowering.Call("divide", {x, y});
  const Expr multiple =
      lowering.Call("subtract", {x, lowering.Call("fmod", {x, y})});
  return lowering.Call("floor_divide", {multiple, y});
}

Expr Sigmoid(Lowering& lowering, const Expr& x) {
  const Expr odds = lowering.Call("exp", {lowering.Call("negative", {x})});
  const Operand one = lowering.Integer(1);
  return lowering.Call("divide", {one, lowering.Call("add", {odds, one})});
}

Expr Softmax(Lowering& lowering, const Operand& x, const Ints& axes,
             bool take_log) {
  const TensorType type = lowering.type(x);
  RETURN_IF_ERROR(NormalizeAxes(axes, type.rank()).status());
  if (ElementCount(type.shape) == 0) return x;
  const Attributes along = {{"axis", axes}, {"keepdims", true}};
  const Expr wide = lowering.Cast(x, Promote(type.dtype, DType::kFloat32));
  const Expr shifted =
      lowering.Call("subtract", {wide, lowering.Call("max", {wide}, along)});
  const Expr weights = lowering.Call("exp", {shifted});
  const Expr total = lowering.Call("sum", {weights}, along);
  return lowering.Cast(
      take_log
          ? lowering.Call("subtract", {shifted, lowering.Call("log", {total})})
          : lowering.Call("divide", {weights, total}),
      type.dtype);
}

}  // namespace insitu::recipes
