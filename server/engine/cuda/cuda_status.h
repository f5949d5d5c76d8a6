#ifndef INSITU_SERVER_ENGINE_CUDA_CUDA_STATUS_H_
#define INSITU_SERVER_ENGINE_CUDA_CUDA_STATUS_H_

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include "server/engine/device.h"

namespace insitu::device::cuda {

// Sort the libraries' errors into the codes that callers act on.
Status ToStatus(cudaError_t error);
Status ToStatus(cublasStatus_t error);

}  // namespace insitu::device::cuda

#endif  // INSITU_SERVER_ENGINE_CUDA_CUDA_STATUS_H_
