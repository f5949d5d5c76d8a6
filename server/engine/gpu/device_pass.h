#ifndef SERVER_ENGINE_GPU_DEVICE_PASS_H_
#define SERVER_ENGINE_GPU_DEVICE_PASS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "server/engine/device.h"
#include "server/engine/gpu/device_array.h"
#include "server/engine/gpu/device_kernels.h"
#include "server/engine/gpu/resident_inputs.h"
#include "server/engine/row_pass.h"

namespace insitu {

// What the passes on one device share.
struct DeviceMeans {
  const device::Backend& backend;
  device::Device& device;
  ResidentInputs& inputs;
  // About the most that a batch's inputs may take, and again its other values.
  int64_t batch_bytes = 0;
};

// One run of a RowPass with its nodes on a device, as far as they have kernels
// there. The others run on the caller's thread, and values move as needed.
//
// It takes partitions in batches, since a kernel launch pays only on many more
// rows than a partition has. Reductions end in the CPU's combiners and support
// counters, so the release gate sees no difference.
class DevicePass {
 public:
  // The elements that the nodes read for each row of the source.
  struct Work {
    int64_t on_device = 0;
    int64_t on_host = 0;
  };

  // All arguments must outlive it. `locals` is as for RowPass::Run.
  DevicePass(const DeviceMeans& means, const RowPass& pass,
             absl::Span<const Tensor> locals, const PassOptions& options);

  const Work& work() const { return work_; }
  // Those that run on the device.
  std::vector<const Node*> nodes() const;
  // How many rows a batch should have. It depends on the leaves alone, so that
  // other passes over them find the same copies resident.
  int64_t batch_rows() const { return batch_rows_; }

  // A failure has no effect, so the CPU can take the same partitions. An error
  // of a node on the host names its instruction; the device's do not.
  absl::StatusOr<std::vector<PassOutput>> Run(
      absl::Span<const Partition> batch);

 private:
  struct BatchLeaf;
  class Block;

  const DeviceMeans& means_;
  const RowPass& pass_;
  const absl::Span<const Tensor> locals_;
  const PassOptions& options_;
  // For each of the pass's steps; null on the host.
  std::vector<const DeviceKernel*> kernels_;
  Work work_;
  int64_t batch_rows_ = 1;
  int64_t block_rows_ = 1;
  absl::flat_hash_map<ValueId, DeviceArray> uploaded_locals_;
};

}  // namespace insitu

#endif  // SERVER_ENGINE_GPU_DEVICE_PASS_H_
