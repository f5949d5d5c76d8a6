#include "server/engine/gpu/device_kernels.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/container/inlined_vector.h"
#include "common/base/errors.h"

namespace insitu {
namespace {

// The back end knows its elementwise ops under NumPy's names, as we do.
absl::StatusOr<DeviceArrays> RunUfunc(const DeviceCall& call) {
  ASSIGN_OR_RETURN(const DeviceArray out, call.AllocateOutput());
  RETURN_IF_ERROR(Apply(call.device, std::string(call.node.op->name).c_str(),
                        call.inputs, out));
  return OneArray(out);
}

constexpr DeviceKernel kUfuncKernel = {.run = RunUfunc};

bool HasUfunc(const device::Backend& backend, const Graph& graph,
              const Node& node) {
  const std::optional<device::DType> operand =
      DeviceTypeOf(graph.type(node.inputs.back()).dtype);
  device::DType result = {};
  return operand && node.op->element_flow != ElementFlow::kMixes &&
         backend
             .GetResultType(std::string(node.op->name).c_str(), *operand,
                            &result)
             .ok() &&
         result == DeviceTypeOf(graph.type(node.outputs[0]).dtype);
}

// One axis is left free for the fields of moments.
bool FitsDevice(const TensorType& type) {
  return DeviceTypeOf(type.dtype) && type.rank() < device::kMaxRank &&
         std::ranges::all_of(
             type.shape,
             [](int64_t length) { return length > 0 || IsRowDim(length); });
}

// The operand as [rows, columns].
absl::StatusOr<DeviceArray> RowsFirst(const DeviceCall& call, int operand) {
  const DeviceArray x =
      call.inputs[operand].WithAxisMoved(call.node.rule.aligned[operand], 0);
  return x.Reshaped({x.dim(0), ElementCount(x.shape().subspan(1))});
}

absl::StatusOr<DeviceArray> IsNumber(device::Device& device,
                                     const DeviceArray& x) {
  ASSIGN_OR_RETURN(DeviceArray is_number,
                   DeviceArray::Allocate(device, DType::kBool, x.shape()));
  RETURN_IF_ERROR(Apply(device, "equal", {x, x}, is_number));
  return is_number;
}

}  // namespace

Shape DeviceCall::OutputShape() const {
  Shape shape = graph.type(node.outputs[0]).shape;
  const int row_axis = RowAxisOf(shape);
  for (size_t i = 0; row_axis >= 0 && i < inputs.size(); ++i) {
    const int axis = node.rule.aligned[i];
    if (axis != AxisRule::kNoAxis) shape[row_axis] = inputs[i].dim(axis);
  }
  return shape;
}

absl::StatusOr<DeviceArray> DeviceCall::AllocateOutput() const {
  return DeviceArray::Allocate(device, graph.type(node.outputs[0]).dtype,
                               OutputShape());
}

const DeviceKernel* FindDeviceKernel(const device::Backend& backend,
                                     const Graph& graph, const Node& node) {
  static const absl::NoDestructor<DeviceKernelTable> kKernels([] {
    DeviceKernelTable kernels;
    AddDeviceLayoutKernels(kernels);
    AddDeviceReductionKernels(kernels);
    return kernels;
  }());
  if (node.IsLeaf() || node.inputs.empty()) return nullptr;
  const auto found = kKernels->find(node.op->name);
  if (found == kKernels->end() && !HasUfunc(backend, graph, node)) {
    return nullptr;
  }
  const DeviceKernel& kernel =
      found == kKernels->end() ? kUfuncKernel : found->second;
  auto fits = [&](ValueId value) { return FitsDevice(graph.type(value)); };
  const auto arrays =
      absl::MakeConstSpan(node.inputs).first(kernel.ArrayCount(node));
  const bool runs =
      (node.ReducesRows() ? kernel.state != nullptr : kernel.run != nullptr) &&
      std::ranges::all_of(arrays, fits) &&
      std::ranges::all_of(node.outputs, fits) &&
      (kernel.takes == nullptr || kernel.takes(graph, node));
  return runs ? &kernel : nullptr;
}

absl::StatusOr<Tensor> CountSupportOnDevice(const DeviceCall& call,
                                            SupportCounters::Test test,
                                            int operand, int64_t threshold) {
  using Test = SupportCounters::Test;
  ASSIGN_OR_RETURN(DeviceArray x, RowsFirst(call, operand));
  if (test == Test::kNotNan) {
    ASSIGN_OR_RETURN(x, IsNumber(call.device, x));
  }
  ASSIGN_OR_RETURN(
      const DeviceArray counts,
      DeviceArray::Allocate(call.device, DType::kInt64, {x.dim(1)}));
  const device::SupportOptions options = {
      .threshold = threshold, .nan_is_zero = test == Test::kNonZeroNumber};
  if (test != Test::kNonZeroProduct) {
    RETURN_IF_ERROR(
        FromDevice(call.device.CountSupport(x.view(), options, counts.view())));
    return counts.Download();
  }
  ASSIGN_OR_RETURN(const DeviceArray factor, RowsFirst(call, 1));
  device::View for_each_column = factor.view();
  for_each_column.shape[1] = x.dim(1);
  for_each_column.strides[1] = 0;
  RETURN_IF_ERROR(FromDevice(call.device.CountProductSupport(
      x.view(), for_each_column, options, counts.view())));
  return counts.Download();
}

absl::StatusOr<DeviceArrays> OneArray(absl::StatusOr<DeviceArray> result) {
  RETURN_IF_ERROR(result.status());
  return DeviceArrays{*std::move(result)};
}

absl::Status Apply(device::Device& device, const char* op,
                   absl::Span<const DeviceArray> inputs,
                   const DeviceArray& out) {
  absl::InlinedVector<device::View, 3> views;
  for (const DeviceArray& input : inputs) views.push_back(input.view());
  return FromDevice(device.Elementwise(
      op, views.data(), static_cast<int32_t>(views.size()), out.view()));
}

}  // namespace insitu
