// ND4J's convolution, as one matrix product with the image's patches.
#include <algorithm>
#include <utility>

#include "common/ops/shape_rules.h"
#include "server/catalogue/mappings/nd4j_table.h"
#include "server/catalogue/mappings/recipes.h"

namespace insitu::nd4j {
namespace {

// Replaces a spatial axis of `x` by two: the window, and the place within it.
// `suffix` is "H" or "W".
Expr Windows(const Call& c, const Expr& x, int64_t axis, int64_t taps,
             std::string_view suffix) {
  constexpr int64_t kLargest = 1 << 18;
  RETURN_IF_ERROR(x.status());
  const TensorType type = c.lowering.type(*x);
  const int64_t length = type.shape[axis];
  if (IsRowDim(length) || IsRowDim(taps)) return NeedsWholeRowsError();
  auto argument = [&](std::string_view letter, int64_t fallback) {
    return c.Get(absl::StrCat(letter, suffix), fallback);
  };
  if (const int64_t claimed = argument("k", 0);
      claimed > 0 && claimed != taps) {
    return PlanError("`k", suffix, "` is ", claimed, ", but the weights have ",
                     taps);
  }
  const int64_t stride = argument("s", 1);
  const int64_t dilation = argument("d", 1);
  int64_t padding = argument("p", 0);
  if (std::min({stride, dilation, taps, length}) < 1 || padding < 0 ||
      std::max({stride, dilation, padding}) > kLargest) {
    return PlanError("needs an image and a kernel that are not empty, `s",
                     suffix, "` and `d", suffix, "` from 1 to ", kLargest,
                     ", and `p", suffix, "` from 0 to that");
  }
  const int64_t reach = (taps - 1) * dilation + 1;
  int64_t count = (length - 1) / stride + 1;
  if (c.Get<bool>("isSameMode")) {
    // ND4J's padding is negative if the windows end early.
    padding = ((count - 1) * stride + reach - length) / 2;
  } else if (length + 2 * padding < reach) {
    return PlanError("the kernel is larger than the padded image");
  } else {
    count = (length + 2 * padding - reach) / stride + 1;
  }
  auto steps = [&](int64_t number, int64_t step) {
    return c.Op("multiply", {recipes::Arange(c.lowering, number),
                             c.lowering.Integer(step)});
  };
  const Expr starts =
      c.Op("subtract", {c.lowering.Reshape(steps(count, stride), {count, 1}),
                        c.lowering.Integer(padding)});
  const Expr positions = c.Op("add", {starts, steps(taps, dilation)});
  const Operand zero = c.lowering.Integer(0);
  const Expr nearest =
      c.Op("clip", {positions, zero, c.lowering.Integer(length - 1)});
  Shape mask = {count, taps};
  mask.resize(type.rank() - axis + 1, 1);
  return c.Op("where",
              {c.lowering.Reshape(c.Op("equal", {positions, nearest}), mask),
               c.Op("take", {x, nearest}, {{"axis", axis}}), zero});
}

Expr Conv2d(Call& c) {
  // Despite its name, 0 is NCHW and 1 is NHWC.
  const auto layout = c.Get<int64_t>("isNCHW");
  const auto format = c.Get<int64_t>("wFormat");
  if (layout < 0 || layout > 1)
    return PlanError("`isNCHW` is 0 for NCHW or 1 for NHWC");
  if (format < 0 || format > 2) return PlanError("`wFormat` is 0, 1 or 2");
  if (c.type(0).rank() != 4 || c.type(1).rank() != 4)
    return PlanError("the input and the weights need 4 axes each");
  auto permute = [&](const Expr& x, Ints axes) {
    return c.Op("transpose", {x}, {{"axes", std::move(axes)}});
  };
  const std::vector<Ints> to_hwio = {{0, 1, 2, 3}, {2, 3, 1, 0}, {1, 2, 3, 0}};
  ASSIGN_OR_RETURN(const Operand weights, permute(c.in[1], to_hwio[format]));
  const Shape w = c.lowering.type(weights).shape;
  const int64_t channels = c.type().shape[layout == 0 ? 1 : 3];
  if (channels != w[2])
    return MismatchError(channels, w[2], c.type(0).shape, c.type(1).shape);

  const Expr image = layout == 0 ? permute(c.in[0], {0, 2, 3, 1}) : c.in[0];
  ASSIGN_OR_RETURN(
      const Operand patches,
      permute(Windows(c, Windows(c, image, 1, w[0], "H"), 3, w[1], "W"),
              {0, 1, 3, 2, 4, 5}));
  const Shape p = c.lowering.type(patches).shape;
  const int64_t inner = recipes::MergedLength(Dims(w).first(3));
  const Expr product =
      c.Op("matmul", {c.lowering.Reshape(patches, {p[0], p[1] * p[2], inner}),
                      c.lowering.Reshape(weights, {inner, w[3]})});
  Expr result = c.lowering.Reshape(product, {p[0], p[1], p[2], w[3]});
  if (c.in.size() == 3)
    result = c.Op("add", {result, c.lowering.Reshape(c.in[2], {w[3]})});
  return layout == 0 ? permute(result, {0, 3, 1, 2}) : result;
}

}  // namespace

void DeclareConvolution(Ops& ops) {
  Op conv = {.name = "conv2d",
             .inputs = {kInput, {"weights"}, {"bias"}},
             .required_inputs = 2,
             .conversion = Conversion::kFloat,
             .lower = Conv2d};
  for (std::string_view name : {"kH", "kW", "sH", "sW", "pH", "pW", "dH", "dW",
                                "isSameMode", "isNCHW", "wFormat"}) {
    conv.integers.push_back(
        {name, name == "isSameMode" ? Kind::kFlag : Kind::kInteger});
  }
  ops.push_back(std::move(conv));
}

}  // namespace insitu::nd4j
