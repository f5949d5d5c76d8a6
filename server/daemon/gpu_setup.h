// How configuration files and the protocol speak of a daemon's GPU.
#ifndef SERVER_DAEMON_GPU_SETUP_H_
#define SERVER_DAEMON_GPU_SETUP_H_

#include "absl/status/statusor.h"
#include "common/config/config_file.h"
#include "insitu/v1/link.pb.h"
#include "server/engine/gpu/gpu.h"

namespace insitu {

// Reads the key `gpu`.
absl::StatusOr<GpuConfig> ReadGpuConfig(const ConfigNode& root);

// Fails for a device that this version does not know.
absl::StatusOr<GpuRequest> GpuRequestFor(v1::Device device);

// The nodes are of a compiled stage, so their origins are positions in it.
v1::GpuUse GpuUseOf(const GpuRequest& request);

}  // namespace insitu

#endif  // SERVER_DAEMON_GPU_SETUP_H_
