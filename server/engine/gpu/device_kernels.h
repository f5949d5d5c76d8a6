// How primitive ops run on a device. As on the CPU, a kernel may rely on its
// op's `infer` having accepted the call.
#ifndef SERVER_ENGINE_GPU_DEVICE_KERNELS_H_
#define SERVER_ENGINE_GPU_DEVICE_KERNELS_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/ops/graph.h"
#include "server/engine/combiner.h"
#include "server/engine/device.h"
#include "server/engine/gpu/device_array.h"
#include "server/engine/support.h"

namespace insitu {

using DeviceArrays = std::vector<DeviceArray>;

struct DeviceCall {
  device::Device& device;
  const Graph& graph;
  const Node& node;
  // The node's first DeviceKernel::ArrayCount inputs.
  absl::Span<const DeviceArray> inputs;
  // An entry for each of the graph's values, of which the local ones are set.
  absl::Span<const Tensor> locals;

  // With the row axis at the length that it has in the inputs.
  Shape OutputShape() const;
  absl::StatusOr<DeviceArray> AllocateOutput() const;
};

struct DeviceKernel {
  // For a node that does not reduce rows.
  absl::StatusOr<DeviceArrays> (*run)(const DeviceCall&) = nullptr;
  // For one that does: the state of its CPU combiner for a block, which has at
  // least one row.
  absl::StatusOr<Tensors> (*state)(const DeviceCall&) = nullptr;
  // Null if it takes every call on the device's types.
  bool (*takes)(const Graph&, const Node&) = nullptr;
  // Null unless its work can far outweigh moving its operands. For local nodes.
  double (*multiplications)(const Graph&, const Node&) = nullptr;
  // The last input is a local array of indices, which stays on the host.
  bool takes_indices = false;
  // It only makes a view, and so is no reason to use a device.
  bool is_view = false;

  size_t ArrayCount(const Node& node) const {
    return node.inputs.size() - (takes_indices ? 1 : 0);
  }
};

// Null if the node has to run on the CPU.
const DeviceKernel* FindDeviceKernel(const device::Backend& backend,
                                     const Graph& graph, const Node& node);

// What the device has for SupportCounters::CountWith, on a block of a
// reduction's inputs.
absl::StatusOr<Tensor> CountSupportOnDevice(const DeviceCall& call,
                                            SupportCounters::Test test,
                                            int operand, int64_t threshold);

// The rest is for the kernels' files.

using DeviceKernelTable = absl::flat_hash_map<std::string_view, DeviceKernel>;

void AddDeviceLayoutKernels(DeviceKernelTable& kernels);
void AddDeviceReductionKernels(DeviceKernelTable& kernels);

absl::StatusOr<DeviceArrays> OneArray(absl::StatusOr<DeviceArray> result);
// `op` is NumPy's name for it.
absl::Status Apply(device::Device& device, const char* op,
                   absl::Span<const DeviceArray> inputs,
                   const DeviceArray& out);

}  // namespace insitu

#endif  // SERVER_ENGINE_GPU_DEVICE_KERNELS_H_
