// The device's kernels that convert, rearrange or pick elements.
#include "common/base/errors.h"
#include "common/ops/shape_rules.h"
#include "server/engine/gpu/device_kernels.h"

namespace insitu {
namespace {

// Each index costs a kernel launch.
constexpr int64_t kMostIndices = 256;

int AxisOf(const Node& node) {
  return static_cast<int>(node.attributes.Get<int64_t>("axis"));
}

absl::StatusOr<DeviceArrays> CopyOfFirst(const DeviceCall& call) {
  ASSIGN_OR_RETURN(const DeviceArray out, call.AllocateOutput());
  RETURN_IF_ERROR(out.CopyFrom(call.inputs[0]));
  return OneArray(out);
}

absl::StatusOr<DeviceArrays> Transpose(const DeviceCall& call) {
  return OneArray(
      call.inputs[0].Permuted(call.node.attributes.Get<Ints>("axes")));
}

absl::StatusOr<DeviceArrays> Reshape(const DeviceCall& call) {
  return OneArray(call.inputs[0].Reshaped(call.OutputShape()));
}

absl::StatusOr<DeviceArrays> Slice(const DeviceCall& call) {
  const DeviceArray& x = call.inputs[0];
  const int axis = AxisOf(call.node);
  const SliceRange range = ResolveSlice(call.node.attributes, x.dim(axis));
  return OneArray(x.Sliced(axis, range.start, range.count, range.step));
}

absl::StatusOr<DeviceArrays> Join(const DeviceCall& call) {
  const int axis = AxisOf(call.node);
  ASSIGN_OR_RETURN(const DeviceArray out, call.AllocateOutput());
  int64_t start = 0;
  for (const DeviceArray& part : call.inputs) {
    RETURN_IF_ERROR(out.Sliced(axis, start, part.dim(axis)).CopyFrom(part));
    start += part.dim(axis);
  }
  return OneArray(out);
}

bool HasFewLocalIndices(const Graph& graph, const Node& node) {
  const Shape& shape = graph.type(node.inputs[1]).shape;
  return shape.empty() ||
         (shape.size() == 1 && shape[0] > 0 && shape[0] <= kMostIndices);
}

absl::StatusOr<DeviceArrays> Take(const DeviceCall& call) {
  const DeviceArray& x = call.inputs[0];
  const int axis = AxisOf(call.node);
  const int64_t length = x.dim(axis);
  ASSIGN_OR_RETURN(const Tensor indices,
                   call.locals[call.node.inputs[1]].Contiguous());
  DeviceArrays slices;
  for (const int64_t index : indices.elements<int64_t>()) {
    // The CPU has the user's error for it.
    if (index < -length || index >= length) {
      return absl::UnimplementedError("an index is out of bounds");
    }
    slices.push_back(x.Sliced(axis, index < 0 ? index + length : index, 1));
  }
  if (indices.rank() == 0) {
    return OneArray(slices[0].Reshaped(call.OutputShape()));
  }
  ASSIGN_OR_RETURN(const DeviceArray out, call.AllocateOutput());
  for (int64_t i = 0; i < std::ssize(slices); ++i) {
    RETURN_IF_ERROR(out.Sliced(axis, i, 1).CopyFrom(slices[i]));
  }
  return OneArray(out);
}

bool FiltersRows(const Graph&, const Node& node) {
  return node.row_set != kNone && node.rule.kind == AxisRule::Kind::kFilter;
}

absl::StatusOr<DeviceArrays> Compress(const DeviceCall& call) {
  const int axis = AxisOf(call.node);
  const DeviceArray x = call.inputs[0].WithAxisMoved(axis, 0);
  ASSIGN_OR_RETURN(const DeviceArray out,
                   DeviceArray::Allocate(call.device, x.dtype(), x.shape()));
  int64_t kept = 0;
  RETURN_IF_ERROR(FromDevice(call.device.CompactRows(
      x.view(), call.inputs[1].view(), out.view(), &kept)));
  return OneArray(out.Sliced(0, 0, kept).WithAxisMoved(0, axis));
}

}  // namespace

void AddDeviceLayoutKernels(DeviceKernelTable& kernels) {
  kernels["astype"].run = CopyOfFirst;
  kernels["broadcast_like"].run = CopyOfFirst;
  kernels["broadcast_to"].run = CopyOfFirst;
  kernels["transpose"] = {.run = Transpose, .is_view = true};
  kernels["reshape"] = {.run = Reshape, .is_view = true};
  kernels["slice"] = {.run = Slice, .is_view = true};
  kernels["take"] = {.run = Take,
                     .takes = HasFewLocalIndices,
                     .takes_indices = true,
                     .is_view = true};
  kernels["concatenate"].run = Join;
  kernels["compress"] = {.run = Compress, .takes = FiltersRows};
}

}  // namespace insitu
