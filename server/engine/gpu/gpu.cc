#include "server/engine/gpu/gpu.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <optional>
#include <string>
#include <utility>

#include "absl/log/log.h"
#include "common/base/errors.h"
#include "common/base/resources.h"
#include "server/engine/gpu/device_pass.h"
#include "server/engine/local_values.h"
#include "server/engine/pass_costs.h"

namespace insitu {
namespace {

using Choice = GpuRequest::Choice;

// A batch's partitions are in the host's memory together, even if they stream.
constexpr int64_t kMaxBatchBytes = int64_t{512} << 20;
// Nodes on the host run on one thread, and their values cross the bus.
constexpr int64_t kLeastWorkOnDeviceForEachOnHost = 16;
// About as many multiplications as the CPU makes while an element is uploaded.
constexpr double kMultiplicationsPerElement = 100;

std::filesystem::path DefaultLibrary() {
  std::error_code error;
  return std::filesystem::read_symlink("/proc/self/exe", error)
             .parent_path()
             .parent_path() /
         "lib/libinsitu_cuda.so";
}

// It stays loaded: the CUDA runtime has threads of its own.
absl::StatusOr<const device::Backend*> LoadBackend(
    const std::filesystem::path& file) {
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry =
      library != nullptr ? dlsym(library, device::kEntryPointName) : nullptr;
  if (entry == nullptr) {
    return absl::NotFoundError(dlerror());  // NOLINT(concurrency-mt-unsafe)
  }
  const device::Backend* backend =
      reinterpret_cast<device::EntryPoint>(entry)(device::kInterfaceVersion);
  if (backend != nullptr) return backend;
  return absl::UnimplementedError(
      absl::StrCat(file.string(), " is from another version of insitu"));
}

// Hands out a source's partitions in batches, and then one by one from the
// first that the device has not done.
class Batches final : public PartitionSource {
 public:
  explicit Batches(PartitionSource& source) : source_(source) {}

  // Empty at the end. Unless Done follows, Next gives its partitions again.
  absl::StatusOr<std::vector<Partition>> Peek(int64_t least_rows) {
    for (int64_t rows = 0; rows < least_rows && !has_ended_;) {
      ASSIGN_OR_RETURN(std::optional<Partition> next, source_.Next());
      has_ended_ = !next;
      if (!next) break;
      rows += next->rows;
      waiting_.push_back(*std::move(next));
    }
    return std::vector<Partition>(waiting_.begin(), waiting_.end());
  }

  void Done() { waiting_.clear(); }

  absl::StatusOr<std::optional<Partition>> Next() override {
    if (waiting_.empty()) {
      if (has_ended_) return std::nullopt;
      return source_.Next();
    }
    Partition first = std::move(waiting_.front());
    waiting_.pop_front();
    return first;
  }

 private:
  PartitionSource& source_;
  std::deque<Partition> waiting_;
  bool has_ended_ = false;
};

bool IsWorthIt(const DevicePass::Work& work, int64_t rows,
               int64_t min_elements) {
  return static_cast<double>(work.on_device) * static_cast<double>(rows) >=
             static_cast<double>(min_elements) &&
         work.on_device >= kLeastWorkOnDeviceForEachOnHost * work.on_host;
}

bool IsWorthIt(const DeviceKernel& kernel, const Graph& graph, const Node& node,
               int64_t min_elements) {
  if (kernel.multiplications == nullptr) return false;
  int64_t moved = ElementCount(graph.type(node.outputs[0]).shape);
  for (ValueId input : node.inputs) {
    moved += ElementCount(graph.type(input).shape);
  }
  return kernel.multiplications(graph, node) >=
         kMultiplicationsPerElement *
             static_cast<double>(std::max(moved, min_elements));
}

absl::Status RunLocalOnDevice(device::Device& device,
                              const DeviceKernel& kernel, const Graph& graph,
                              const Node& node, std::vector<Tensor>& values) {
  DeviceArrays inputs;
  for (size_t i = 0; i < kernel.ArrayCount(node); ++i) {
    ASSIGN_OR_RETURN(DeviceArray input,
                     DeviceArray::Upload(device, {values[node.inputs[i]]}));
    inputs.push_back(std::move(input));
  }
  ASSIGN_OR_RETURN(const DeviceArrays results,
                   kernel.run({device, graph, node, inputs, values}));
  for (size_t i = 0; i < results.size(); ++i) {
    ASSIGN_OR_RETURN(values[node.outputs[i]], results[i].Download());
  }
  return absl::OkStatus();
}

}  // namespace

struct Gpu::Opened {
  Opened(const device::Backend& backend, device::DevicePtr opened,
         int64_t budget)
      : device(std::move(opened)),
        inputs(*device),
        means{backend, *device, inputs,
              std::min(
                  {kMaxBatchBytes, budget / 8, AvailableMemoryBytes() / 16})} {}

  static absl::StatusOr<std::unique_ptr<Opened>> Open(const GpuConfig& config) {
    ASSIGN_OR_RETURN(const device::Backend* backend,
                     LoadBackend(config.library.empty() ? DefaultLibrary()
                                                        : config.library));
    const auto ordinal = static_cast<int32_t>(config.device);
    device::DeviceInfo info;
    RETURN_IF_ERROR(FromDevice(backend->DescribeDevice(ordinal, &info)));
    const int64_t budget =
        config.memory_bytes > 0 ? config.memory_bytes : info.memory_bytes / 2;
    device::Device* device = nullptr;
    RETURN_IF_ERROR(FromDevice(backend->Open(ordinal, budget, &device)));
    LOG(INFO) << "using GPU " << ordinal << " (" << info.name << ") with "
              << (budget >> 20) << " MiB";
    return std::make_unique<Opened>(*backend, device::DevicePtr(device),
                                    budget);
  }

  const device::DevicePtr device;
  ResidentInputs inputs;
  const DeviceMeans means;
  std::atomic<bool> has_failed = false;
};

Gpu::Gpu(const GpuConfig& config) : config_(config) {
  if (!config.enabled) return;
  absl::StatusOr<std::unique_ptr<Opened>> opened = Opened::Open(config);
  if (opened.ok()) {
    opened_ = *std::move(opened);
  } else {
    LOG(WARNING) << "cannot use the GPU, so everything runs on the CPU: "
                 << opened.status().message();
  }
}

Gpu::~Gpu() = default;

bool Gpu::IsUsable() const { return opened_ && !opened_->has_failed; }

absl::Status Gpu::CheckUsable() const {
  if (IsUsable()) return absl::OkStatus();
  const char* cause = "its operator has enabled none";
  if (config_.enabled) {
    cause = opened_ ? "its own has failed (its log has the reason)"
                    : "it could not open its own (its log has the reason)";
  }
  return PlanError("the job insists on a GPU, but ", cause,
                   ". Leave out `device` to use the CPU there.");
}

absl::Status Gpu::FallBack(const absl::Status& error, GpuRequest& request) {
  if (absl::IsDataLoss(error)) {
    if (!opened_->has_failed.exchange(true)) {
      LOG(ERROR) << "the GPU has failed, and is not used until a restart: "
                 << error.message();
    }
    request.failed = true;
    return request.choice == Choice::kGpu ? CheckUsable() : absl::OkStatus();
  }
  LOG_EVERY_N_SEC(WARNING, 10)
      << "the CPU takes over from the GPU: " << error.message();
  (absl::IsResourceExhausted(error) ? request.out_of_memory
                                    : request.no_kernels) = true;
  return absl::OkStatus();
}

absl::StatusOr<std::vector<PassOutput>> Gpu::Run(
    const RowPass& pass, absl::Span<const Tensor> locals,
    PartitionSource& source, int64_t rows, const PassOptions& options,
    GpuRequest& request) {
  const bool insists = request.choice == Choice::kGpu;
  if (insists) {
    RETURN_IF_ERROR(CheckUsable());
  }
  if (request.choice == Choice::kCpu || !IsUsable()) {
    return pass.Run(locals, source, options);
  }
  DevicePass on_device(opened_->means, pass, locals, options);
  const bool has_kernels = on_device.work().on_device > 0;
  request.no_kernels |= insists && on_device.work().on_host > 0 && !has_kernels;
  if (!has_kernels ||
      !(insists || IsWorthIt(on_device.work(), rows, config_.min_elements))) {
    return pass.Run(locals, source, options);
  }
  ASSIGN_OR_RETURN(std::vector<PassOutput> totals, pass.EmptyOutputs(options));
  Batches batches(source);
  PassCosts::Stopwatch reading(options.costs);
  while (true) {
    opened_->inputs.Prune();
    reading.Restart();
    ASSIGN_OR_RETURN(const std::vector<Partition> batch,
                     batches.Peek(on_device.batch_rows()));
    reading.Charge(*pass.leaves()[0]);
    if (batch.empty()) break;
    absl::StatusOr<std::vector<PassOutput>> outputs = on_device.Run(batch);
    if (!outputs.ok()) {
      if (DetailOf(outputs.status()).instruction) return outputs;
      if (options.stop != nullptr) {
        RETURN_IF_ERROR(options.stop->Check());
      }
      RETURN_IF_ERROR(FallBack(outputs.status(), request));
      break;
    }
    batches.Done();
    for (const Node* node : on_device.nodes()) request.nodes.insert(node);
    RETURN_IF_ERROR(MergeOutputs(totals, *std::move(outputs)));
  }
  return pass.Resume(std::move(totals), locals, batches, options);
}

absl::Status Gpu::RunLocal(const Graph& graph, const Node& node,
                           std::vector<Tensor>& values, const StopToken* stop,
                           GpuRequest& request) {
  const DeviceKernel* kernel =
      request.choice != Choice::kCpu && IsUsable()
          ? FindDeviceKernel(opened_->means.backend, graph, node)
          : nullptr;
  if (kernel != nullptr && !kernel->is_view &&
      (request.choice == Choice::kGpu ||
       IsWorthIt(*kernel, graph, node, config_.min_elements))) {
    const absl::Status status =
        RunLocalOnDevice(*opened_->device, *kernel, graph, node, values);
    if (status.ok()) {
      request.nodes.insert(&node);
      return absl::OkStatus();
    }
    RETURN_IF_ERROR(
        WithDetail(FallBack(status, request), {.instruction = node.origin}));
  }
  return RunLocalNode(graph, node, values, stop);
}

}  // namespace insitu
