#include "server/daemon/gpu_setup.h"

#include <algorithm>
#include <cstdint>

#include "common/base/errors.h"

namespace insitu {

absl::StatusOr<GpuConfig> ReadGpuConfig(const ConfigNode& root) {
  constexpr int64_t kLastDevice = 1023;
  constexpr int64_t kMostMegabytes = 1'000'000'000;
  const ConfigNode block = root["gpu"];
  GpuConfig config;
  if (!block.IsMap()) {
    if (block.Read(config.enabled).ok()) return config;
    return block.Error("must be true, false, or a block as in {device: 0}");
  }
  RETURN_IF_ERROR(block.CheckKeys(
      {"device", "memory_mb", "min_elements", "models", "library"}));
  config.enabled = true;
  int64_t megabytes = 0;
  RETURN_IF_ERROR(block["device"].Read(config.device, 0, kLastDevice));
  RETURN_IF_ERROR(block["memory_mb"].Read(megabytes, 1, kMostMegabytes));
  config.memory_bytes = megabytes << 20;
  RETURN_IF_ERROR(
      block["min_elements"].Read(config.min_elements, 0, kMaxElements));
  RETURN_IF_ERROR(block["models"].Read(config.models));
  RETURN_IF_ERROR(block["library"].Read(config.library));
  return config;
}

absl::StatusOr<GpuRequest> GpuRequestFor(v1::Device device) {
  switch (device) {
    case v1::DEVICE_UNSPECIFIED:
      return GpuRequest{GpuRequest::Choice::kBySize};
    case v1::DEVICE_CPU:
      return GpuRequest{GpuRequest::Choice::kCpu};
    case v1::DEVICE_GPU:
      return GpuRequest{GpuRequest::Choice::kGpu};
    default:
      return PlanError("there is no device ", static_cast<int>(device));
  }
}

v1::GpuUse GpuUseOf(const GpuRequest& request) {
  v1::GpuUse use;
  for (const Node* node : request.nodes) use.add_instructions(node->origin);
  std::ranges::sort(*use.mutable_instructions());
  use.set_out_of_memory(request.out_of_memory);
  use.set_failed(request.failed);
  use.set_no_kernels(request.no_kernels);
  return use;
}

}  // namespace insitu
