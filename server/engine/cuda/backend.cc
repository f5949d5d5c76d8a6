// The library's entry point, and all that needs no open device.

#include <cuda_runtime_api.h>

#include <cstdio>

#include "server/engine/cuda/cuda_device.h"
#include "server/engine/cuda/cuda_status.h"
#include "server/engine/cuda/kernels.h"
#include "server/engine/cuda/status.h"
#include "server/engine/device.h"

namespace insitu::device {
namespace cuda {
namespace {

// Whatever keeps the driver from starting, the caller has no device.
Status CountUsableDevices(int32_t* count) {
  int found = 0;
  const cudaError_t error = cudaGetDeviceCount(&found);
  if (error != cudaSuccess || found == 0) {
    return Error(
        Code::kNoDevice, "no usable CUDA driver or device (%s)",
        cudaGetErrorString(error == cudaSuccess ? cudaErrorNoDevice : error));
  }
  *count = found;
  return {};
}

Status CheckOrdinal(int32_t ordinal) {
  int32_t count = 0;
  INSITU_DEVICE_TRY(CountUsableDevices(&count));
  if (ordinal >= 0 && ordinal < count) return {};
  return Error(Code::kNoDevice, "there is no device %d among the %d found",
               ordinal, count);
}

class CudaBackend final : public Backend {
 public:
  Status CountDevices(int32_t* count) const noexcept override {
    return AtBoundary("CountDevices", [&] {
      INSITU_DEVICE_TRY(CheckNotNull(count, "the result"));
      return CountUsableDevices(count);
    });
  }

  Status DescribeDevice(int32_t ordinal,
                        DeviceInfo* info) const noexcept override {
    return AtBoundary("DescribeDevice", [&] {
      INSITU_DEVICE_TRY(CheckNotNull(info, "the result"));
      INSITU_DEVICE_TRY(CheckOrdinal(ordinal));
      cudaDeviceProp properties;
      INSITU_DEVICE_TRY(
          ToStatus(cudaGetDeviceProperties(&properties, ordinal)));
      std::snprintf(info->name, sizeof info->name, "%s", properties.name);
      info->memory_bytes = static_cast<int64_t>(properties.totalGlobalMem);
      info->capability_major = properties.major;
      info->capability_minor = properties.minor;
      return Status{};
    });
  }

  Status GetResultType(const char* op, DType operand,
                       DType* result) const noexcept override {
    return AtBoundary("GetResultType", [&] {
      INSITU_DEVICE_TRY(CheckNotNull(op, "the op"));
      INSITU_DEVICE_TRY(CheckNotNull(result, "the result"));
      return cuda::GetResultType(op, operand, result);
    });
  }

  Status Open(int32_t ordinal, int64_t budget_bytes,
              Device** device) const noexcept override {
    return AtBoundary("Open", [&] {
      INSITU_DEVICE_TRY(CheckNotNull(device, "the result"));
      INSITU_DEVICE_TRY(CheckOrdinal(ordinal));
      return OpenDevice(ordinal, budget_bytes, device);
    });
  }
};

constexpr CudaBackend kBackend;

}  // namespace
}  // namespace cuda

const Backend* insitu_device_backend(uint32_t interface_version) noexcept {
  return interface_version == kInterfaceVersion ? &cuda::kBackend : nullptr;
}

}  // namespace insitu::device
