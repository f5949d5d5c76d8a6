#ifndef SERVER_ENGINE_GPU_GPU_H_
#define SERVER_ENGINE_GPU_GPU_H_

#include <cstdint>
#include <memory>
#include <set>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "server/engine/gpu/gpu_config.h"
#include "server/engine/row_pass.h"

namespace insitu {

// What a job asks of a process, and what came of it.
struct GpuRequest {
  enum class Choice : uint8_t { kBySize, kCpu, kGpu };

  Choice choice = Choice::kBySize;

  // The nodes that ran on the device, for some rows at least.
  std::set<const Node*> nodes;
  // Why work that was meant for the device ran on the CPU.
  bool out_of_memory = false;
  bool failed = false;
  bool no_kernels = false;
};

// Decides what runs on a process's GPU, and runs it there or on the CPU. The
// process need not have one. Thread-safe.
class Gpu {
 public:
  // Loads the back end and opens the device, if `config` enables one. A failure
  // is logged, and leaves the CPU.
  explicit Gpu(const GpuConfig& config = {});
  ~Gpu();

  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;

  // The error for a job that insists on a device, unless there is one.
  absl::Status CheckUsable() const;

  // As RowPass::Run, for a source of `rows` rows. If the device cannot go on,
  // the CPU takes the remaining partitions.
  absl::StatusOr<std::vector<PassOutput>> Run(const RowPass& pass,
                                              absl::Span<const Tensor> locals,
                                              PartitionSource& source,
                                              int64_t rows,
                                              const PassOptions& options,
                                              GpuRequest& request);

  // As RunLocalNode. It needs no device, whatever the request.
  absl::Status RunLocal(const Graph& graph, const Node& node,
                        std::vector<Tensor>& values, const StopToken* stop,
                        GpuRequest& request);

 private:
  struct Opened;

  bool IsUsable() const;
  // Takes note of the device's error. Fails if the CPU must not step in.
  absl::Status FallBack(const absl::Status& error, GpuRequest& request);

  const GpuConfig config_;
  std::unique_ptr<Opened> opened_;  // Null if there is no device.
};

}  // namespace insitu

#endif  // SERVER_ENGINE_GPU_GPU_H_
