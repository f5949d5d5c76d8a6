#ifndef INSITU_SERVER_ENGINE_CUDA_CUDA_DEVICE_H_
#define INSITU_SERVER_ENGINE_CUDA_CUDA_DEVICE_H_

#include <cstdint>

#include "server/engine/device.h"

namespace insitu::device::cuda {

// Implements Backend::Open for a device that exists.
Status OpenDevice(int ordinal, int64_t budget_bytes, Device** device);

}  // namespace insitu::device::cuda

#endif  // INSITU_SERVER_ENGINE_CUDA_CUDA_DEVICE_H_
