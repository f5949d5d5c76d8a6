#ifndef SERVER_DAEMON_RUNTIME_CONFIG_H_
#define SERVER_DAEMON_RUNTIME_CONFIG_H_

#include <algorithm>
#include <cstdint>

#include "absl/status/statusor.h"
#include "common/base/errors.h"
#include "common/config/config_file.h"
#include "server/engine/gpu/gpu_config.h"
#include "server/runtime/runtime_limits.h"

namespace insitu {

// Reads the keys `model_timeout_seconds` and `model_memory_mb`.
inline absl::StatusOr<RuntimeLimits> ReadRuntimeLimits(const ConfigNode& root,
                                                       const GpuConfig& gpu) {
  constexpr int64_t kWeekSeconds = 7 * 86'400;
  // ONNX Runtime needs about half of this before it has a model.
  constexpr int64_t kLeastMegabytes = 128;
  constexpr int64_t kMostMegabytes = 1'000'000'000;
  const RuntimeLimits defaults;
  int64_t seconds = absl::ToInt64Seconds(defaults.timeout);
  int64_t megabytes = std::max(defaults.memory_bytes >> 20, kLeastMegabytes);
  RETURN_IF_ERROR(root["model_timeout_seconds"].Read(seconds, 1, kWeekSeconds));
  RETURN_IF_ERROR(
      root["model_memory_mb"].Read(megabytes, kLeastMegabytes, kMostMegabytes));
  return RuntimeLimits{
      absl::Seconds(seconds), megabytes << 20,
      gpu.enabled && gpu.models ? static_cast<int>(gpu.device) : -1};
}

}  // namespace insitu

#endif  // SERVER_DAEMON_RUNTIME_CONFIG_H_
