// The device's reductions and matrix products.
#include <algorithm>
#include <utility>

#include "common/base/errors.h"
#include "server/engine/gpu/device_kernels.h"

namespace insitu {
namespace {

using device::Reduction;

// A float32 product adds up no more rows than this before it goes on in
// float64, as on the CPU.
constexpr int64_t kFloat32Terms = 16384;

bool SkipsNan(const Node& node) {
  return node.attributes.Get<bool>("skip_nan");
}

bool HasAxes(const Graph&, const Node& node) {
  return !node.attributes.Get<Ints>("axis").empty();
}

bool HasAxesAndKeepsNan(const Graph& graph, const Node& node) {
  return HasAxes(graph, node) && !SkipsNan(node);
}

// The input with the reduced axes as one, in front.
absl::StatusOr<DeviceArray> Folded(const DeviceCall& call) {
  const auto axes = call.node.attributes.Get<Ints>("axis");
  DeviceArray x = call.inputs[0];
  for (int i = 0; i < std::ssize(axes); ++i) {
    x = x.WithAxisMoved(static_cast<int>(axes[i]), i);
  }
  Shape shape = call.OutputShape();
  shape.insert(shape.begin(), ElementCount(x.shape().first(axes.size())));
  return x.Reshaped(shape);
}

template <Reduction kReduction>
absl::StatusOr<DeviceArrays> Reduce(const DeviceCall& call) {
  ASSIGN_OR_RETURN(const DeviceArray x, Folded(call));
  ASSIGN_OR_RETURN(const DeviceArray out, call.AllocateOutput());
  RETURN_IF_ERROR(
      FromDevice(call.device.Reduce(kReduction, x.view(), 0, out.view())));
  return OneArray(out);
}

absl::StatusOr<Tensors> Downloaded(const absl::StatusOr<DeviceArrays>& arrays) {
  RETURN_IF_ERROR(arrays.status());
  Tensors tensors;
  for (const DeviceArray& array : *arrays) {
    ASSIGN_OR_RETURN(tensors.emplace_back(), array.Download());
  }
  return tensors;
}

template <Reduction kReduction>
absl::StatusOr<Tensors> TotalState(const DeviceCall& call) {
  return Downloaded(Reduce<kReduction>(call));
}

template <Reduction kReduction>
absl::StatusOr<Tensors> ExtremeState(const DeviceCall& call) {
  ASSIGN_OR_RETURN(Tensors state, TotalState<kReduction>(call));
  state.push_back(
      Tensor::Scalar(ElementCount(call.inputs[0].shape()) / state[0].size()));
  return state;
}

// Counts, means, and sums of squared deviations.
absl::StatusOr<DeviceArrays> MomentFields(const DeviceCall& call) {
  constexpr int64_t kFields = 3;
  ASSIGN_OR_RETURN(const DeviceArray x, Folded(call));
  const Shape cells = call.OutputShape();
  Shape shape = cells;
  shape.insert(shape.begin(), kFields);
  ASSIGN_OR_RETURN(const DeviceArray out,
                   DeviceArray::Allocate(call.device, DType::kFloat64, shape));
  RETURN_IF_ERROR(FromDevice(call.device.Reduce(
      SkipsNan(call.node) ? Reduction::kNanMoments : Reduction::kMoments,
      x.view(), 0, out.view())));
  DeviceArrays fields;
  for (int64_t i = 0; i < kFields; ++i) {
    ASSIGN_OR_RETURN(DeviceArray field, out.Sliced(0, i, 1).Reshaped(cells));
    fields.push_back(std::move(field));
  }
  return fields;
}

absl::StatusOr<DeviceArrays> Moments(const DeviceCall& call) {
  ASSIGN_OR_RETURN(const DeviceArrays fields, MomentFields(call));
  return DeviceArrays{fields[0], fields[2]};
}

absl::StatusOr<Tensors> MomentsState(const DeviceCall& call) {
  return Downloaded(MomentFields(call));
}

bool IsOfMatrices(const Graph& graph, const Node& node) {
  return std::ranges::all_of(node.inputs, [&](ValueId input) {
    return graph.type(input).rank() <= 2 && IsFloat(graph.type(input).dtype);
  });
}

double ProductTerms(const Graph& graph, const Node& node) {
  return static_cast<double>(ElementCount(graph.type(node.outputs[0]).shape)) *
         static_cast<double>(graph.type(node.inputs[1]).shape[0]);
}

absl::Status Multiply(device::Device& device, const DeviceArray& a,
                      const DeviceArray& b, const DeviceArray& out) {
  return FromDevice(
      device.MatMul(a.view(), b.view(), /*accumulate=*/false, out.view()));
}

absl::StatusOr<DeviceArrays> Product(const DeviceCall& call) {
  ASSIGN_OR_RETURN(const DeviceArray out, call.AllocateOutput());
  RETURN_IF_ERROR(Multiply(call.device, call.inputs[0], call.inputs[1], out));
  return OneArray(out);
}

absl::StatusOr<Tensors> ProductState(const DeviceCall& call) {
  const DeviceArray& a = call.inputs[0];
  const DeviceArray& b = call.inputs[1];
  if (a.dtype() == DType::kFloat64) return Downloaded(Product(call));
  const int64_t terms = b.dim(0);
  const Shape cells = call.OutputShape();
  Shape shape = cells;
  shape.insert(shape.begin(), (terms + kFloat32Terms - 1) / kFloat32Terms);
  ASSIGN_OR_RETURN(const DeviceArray parts,
                   DeviceArray::Allocate(call.device, a.dtype(), shape));
  for (int64_t i = 0; i < shape[0]; ++i) {
    const int64_t start = i * kFloat32Terms;
    const int64_t count = std::min(kFloat32Terms, terms - start);
    ASSIGN_OR_RETURN(const DeviceArray part,
                     parts.Sliced(0, i, 1).Reshaped(cells));
    RETURN_IF_ERROR(Multiply(call.device, a.Sliced(a.rank() - 1, start, count),
                             b.Sliced(0, start, count), part));
  }
  ASSIGN_OR_RETURN(const DeviceArray sum,
                   DeviceArray::Allocate(call.device, DType::kFloat64, cells));
  RETURN_IF_ERROR(FromDevice(
      call.device.Reduce(Reduction::kSum, parts.view(), 0, sum.view())));
  return Downloaded(OneArray(sum));
}

absl::StatusOr<Tensors> ScaledGramState(const DeviceCall& call) {
  const DeviceArray& x = call.inputs[0];
  const int64_t width = call.OutputShape()[0];
  const int64_t intercept = width - x.dim(1);
  ASSIGN_OR_RETURN(const DeviceArray factors,
                   call.inputs[1].Reshaped({x.dim(0), 1}));
  ASSIGN_OR_RETURN(
      const DeviceArray scaled,
      DeviceArray::Allocate(call.device, x.dtype(), {x.dim(0), width}));
  RETURN_IF_ERROR(scaled.Sliced(1, 0, intercept).CopyFrom(factors));
  RETURN_IF_ERROR(Apply(call.device, "multiply", {x, factors},
                        scaled.Sliced(1, intercept, x.dim(1))));
  ASSIGN_OR_RETURN(const DeviceArray out, call.AllocateOutput());
  RETURN_IF_ERROR(Multiply(call.device, scaled.Permuted({1, 0}), scaled, out));
  return Downloaded(OneArray(out));
}

}  // namespace

void AddDeviceReductionKernels(DeviceKernelTable& kernels) {
  kernels["sum"] = {Reduce<Reduction::kSum>, TotalState<Reduction::kSum>,
                    HasAxes};
  kernels["any"] = {Reduce<Reduction::kAny>, TotalState<Reduction::kAny>,
                    HasAxes};
  kernels["min"] = {Reduce<Reduction::kMin>, ExtremeState<Reduction::kMin>,
                    HasAxesAndKeepsNan};
  kernels["max"] = {Reduce<Reduction::kMax>, ExtremeState<Reduction::kMax>,
                    HasAxesAndKeepsNan};
  kernels["moments"] = {Moments, MomentsState, HasAxes};
  kernels["matmul"] = {Product, ProductState, IsOfMatrices, ProductTerms};
  kernels["linalg.scaled_gram"].state = ScaledGramState;
}

}  // namespace insitu
