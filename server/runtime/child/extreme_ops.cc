// ONNX Runtime 1.24's vector loops compare int64 wrongly from 2^31 on, and keep
// or drop a NaN according to where in memory it lies. Either would make a row's
// result depend on its position.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/ops/shape_rules.h"
#include "common/types/tensor.h"
#include "onnx/defs/attr_proto_util.h"
#include "server/runtime/child/own_ops.h"

namespace insitu {
namespace {

// Before it, the softmax family works along every axis from `axis` on.
constexpr int64_t kOpsetOfOneAxis = 13;

// ONNX Runtime takes errors from a kernel as exceptions.
template <typename T>
T OrThrow(absl::StatusOr<T> result) {
  if (result.ok()) return *std::move(result);
  throw std::runtime_error(std::string(result.status().message()));
}

template <typename T>
Tensor FirstInput(const Ort::KernelContext& context) {
  const Ort::ConstValue x = context.GetInput(0);
  const std::vector<int64_t> shape = x.GetTensorTypeAndShapeInfo().GetShape();
  return Tensor::Borrow(DTypeOf<T>(), Shape(shape.begin(), shape.end()),
                        const_cast<T*>(x.GetTensorData<T>()));
}

Shape WithOnesAt(Shape shape, const Ints& axes) {
  for (int64_t axis : axes) shape[axis] = 1;
  return shape;
}

// `out` has the shape of `x`, but for ones on the axes that are reduced. A NaN
// wins.
template <typename T>
void FindExtremes(const Tensor& x, bool largest, Tensor& out) {
  using Limits = std::numeric_limits<T>;
  const T highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  const T lowest =
      Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  std::fill_n(out.mutable_data<T>(), out.size(), largest ? lowest : highest);
  const Tensor spread = out.BroadcastTo(x.shape());
  ForEachRun({&spread, &x}, [&](Dims offsets, Dims steps, int64_t length) {
    for (int64_t i = 0; i < length; ++i) {
      T& best = out.mutable_data<T>()[offsets[0] + i * steps[0]];
      const T next = x.data<T>()[offsets[1] + i * steps[1]];
      if (std::isnan(next) || (largest ? next > best : next < best))
        best = next;
    }
  });
}

// ReduceMax and ReduceMin.
template <typename T>
class ExtremeKernel {
 public:
  explicit ExtremeKernel(Ort::ConstKernelInfo info)
      : largest_(info.GetAttribute<int64_t>("largest") != 0),
        keeps_axes_(info.GetAttribute<int64_t>("keepdims") != 0),
        no_axes_means_none_(
            info.GetAttribute<int64_t>("noop_with_empty_axes") != 0),
        axes_(info.GetAttribute<int64_t>("has_axes") != 0
                  ? info.GetAttributes<int64_t>("axes")
                  : Ints()) {}

  void Compute(OrtKernelContext* raw_context) const {
    const Ort::KernelContext context(raw_context);
    const Tensor x = FirstInput<T>(context);
    Ints axes = axes_;
    if (context.GetInputCount() > 1) {
      const Ort::ConstValue given = context.GetInput(1);
      axes.resize(given.GetTensorTypeAndShapeInfo().GetElementCount());
      std::copy_n(given.GetTensorData<int64_t>(), axes.size(), axes.begin());
    }
    if (axes.empty() && !no_axes_means_none_) axes = AllAxes(x.rank());
    for (int64_t& axis : axes) axis = OrThrow(NormalizeAxis(axis, x.rank()));
    std::vector<int64_t> shape;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const bool is_reduced = std::ranges::count(axes, axis) > 0;
      if (!is_reduced || keeps_axes_)
        shape.push_back(is_reduced ? 1 : x.dim(axis));
    }
    Tensor out =
        Tensor::Borrow(x.dtype(), WithOnesAt(x.shape(), axes),
                       context.GetOutput(0, shape).GetTensorMutableData<T>());
    FindExtremes<T>(x, largest_, out);
  }

 private:
  const bool largest_;
  const bool keeps_axes_;
  const bool no_axes_means_none_;
  const Ints axes_;
};

// Copies its input, but fills each lane that has a NaN with NaN.
template <typename T>
class SpreadNanKernel {
 public:
  explicit SpreadNanKernel(Ort::ConstKernelInfo info)
      : axis_(info.GetAttribute<int64_t>("axis")),
        to_last_axis_(info.GetAttribute<int64_t>("to_last_axis") != 0) {}

  void Compute(OrtKernelContext* raw_context) const {
    const Ort::KernelContext context(raw_context);
    const Tensor x = FirstInput<T>(context);
    Ints axes = {OrThrow(NormalizeAxis(axis_, x.rank()))};
    while (to_last_axis_ && axes.back() + 1 < x.rank())
      axes.push_back(axes.back() + 1);
    Tensor extremes =
        OrThrow(Tensor::Allocate(x.dtype(), WithOnesAt(x.shape(), axes)));
    FindExtremes<T>(x, /*largest=*/true, extremes);
    const Tensor spread = extremes.BroadcastTo(x.shape());
    T* out = context.GetOutput(0, x.shape().data(), x.rank())
                 .GetTensorMutableData<T>();
    ForEachRun({&spread, &x}, [&](Dims offsets, Dims steps, int64_t length) {
      for (int64_t i = 0; i < length; ++i) {
        const T extreme = spread.data<T>()[offsets[0] + i * steps[0]];
        *out++ = std::isnan(extreme) ? extreme
                                     : x.data<T>()[offsets[1] + i * steps[1]];
      }
    });
  }

 private:
  const int64_t axis_;
  const bool to_last_axis_;
};

void SetInteger(onnx::NodeProto& node, const std::string& name, int64_t value) {
  *node.add_attribute() = onnx::MakeAttribute(name, value);
}

Nodes AsOwnReduction(const onnx::NodeProto& node, DType dtype) {
  onnx::NodeProto own =
      OwnNode("Extreme", dtype, node.input(0), node.output(0));
  own.set_name(node.name());
  if (node.input_size() > 1 && !node.input(1).empty())
    own.add_input(node.input(1));
  SetInteger(own, "largest", node.op_type() == "ReduceMax" ? 1 : 0);
  for (const char* name : {"keepdims", "noop_with_empty_axes"})
    SetInteger(own, name, AttributeOf(node, name).i());
  const onnx::AttributeProto& axes = AttributeOf(node, "axes");
  SetInteger(own, "has_axes", axes.ints_size());
  if (axes.ints_size() > 0) *own.add_attribute() = axes;
  return {own};
}

Nodes AfterSpreadingNan(onnx::NodeProto node, DType dtype, int64_t opset) {
  onnx::NodeProto spread = OwnNode("SpreadNan", dtype, node.input(0),
                                   PartName(node.output(0), "spread"));
  const bool is_old = opset < kOpsetOfOneAxis;
  SetInteger(
      spread, "axis",
      is_old && node.attribute().empty() ? 1 : AttributeOf(node, "axis").i());
  SetInteger(spread, "to_last_axis", is_old ? 1 : 0);
  node.set_input(0, spread.output(0));
  return {spread, node};
}

// Max, Min and Clip, through Greater and Less, which are sound.
Nodes AsChoices(const onnx::NodeProto& node) {
  Nodes nodes;
  std::string best = node.input(0);
  for (int i = 1; i < node.input_size(); ++i) {
    const std::string& next = node.input(i);
    if (next.empty()) continue;
    const bool wants_larger =
        node.op_type() == "Max" || (node.op_type() == "Clip" && i == 1);
    const std::string wins = PartName(node.output(0), absl::StrCat("wins", i));
    nodes.push_back(
        OpNode(wants_larger ? "Greater" : "Less", {next, best}, wins));
    nodes.push_back(OpNode("Where", {wins, next, best},
                           PartName(node.output(0), absl::StrCat("best", i))));
    best = nodes.back().output(0);
  }
  if (!nodes.empty()) nodes.back().set_output(0, node.output(0));
  return nodes;
}

Nodes AsSignOfFloat(const onnx::NodeProto& node) {
  const std::string& y = node.output(0);
  Nodes nodes = {OpNode("Cast", {node.input(0)}, PartName(y, "float")),
                 OpNode("Sign", {PartName(y, "float")}, PartName(y, "sign")),
                 OpNode("Cast", {PartName(y, "sign")}, y)};
  SetInteger(nodes.front(), "to", onnx::TensorProto::FLOAT);
  SetInteger(nodes.back(), "to", onnx::TensorProto::INT64);
  return nodes;
}

}  // namespace

bool ComparesElements(const onnx::NodeProto& node) {
  constexpr std::array<std::string_view, 8> kOps = {
      "Clip", "Hardmax",   "LogSoftmax", "Max",
      "Min",  "ReduceMax", "ReduceMin",  "Sign"};
  return node.input_size() >= 1 && node.output_size() == 1 &&
         std::ranges::count(kOps, node.op_type()) > 0;
}

Nodes WithSoundComparisons(const onnx::NodeProto& node, DType dtype,
                           int64_t opset) {
  const std::string& op = node.op_type();
  const bool is_float = dtype == DType::kFloat32 || dtype == DType::kFloat64;
  if (op.starts_with("Reduce"))
    return is_float || dtype == DType::kInt64 ? AsOwnReduction(node, dtype)
                                              : Nodes();
  if (op == "Hardmax" || op == "LogSoftmax")
    return is_float ? AfterSpreadingNan(node, dtype, opset) : Nodes();
  if (dtype != DType::kInt64) return {};
  return op == "Sign" ? AsSignOfFloat(node) : AsChoices(node);
}

void AddExtremeOps(Ort::CustomOpDomain& domain) {
  AddOwnOp<ExtremeKernel<float>, float>("Extreme", domain);
  AddOwnOp<ExtremeKernel<double>, double>("Extreme", domain);
  AddOwnOp<ExtremeKernel<int64_t>, int64_t>("Extreme", domain);
  AddOwnOp<SpreadNanKernel<float>, float>("SpreadNan", domain);
  AddOwnOp<SpreadNanKernel<double>, double>("SpreadNan", domain);
}

}  // namespace insitu
