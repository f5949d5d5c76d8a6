#include "server/engine/cuda/cuda_status.h"

#include "server/engine/cuda/status.h"

namespace insitu::device::cuda {
namespace {

Code CodeOf(cudaError_t error) {
  switch (error) {
    case cudaErrorMemoryAllocation:
      return Code::kOutOfMemory;
    case cudaErrorDevicesUnavailable:
    case cudaErrorInvalidDevice:
      return Code::kNoDevice;
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorNotSupported:
    case cudaErrorUnsupportedPtxVersion:
      return Code::kUnsupported;
    default:
      return Code::kDeviceFailure;
  }
}

Code CodeOf(cublasStatus_t error) {
  switch (error) {
    case CUBLAS_STATUS_ALLOC_FAILED:
      return Code::kOutOfMemory;
    case CUBLAS_STATUS_ARCH_MISMATCH:
    case CUBLAS_STATUS_NOT_SUPPORTED:
      return Code::kUnsupported;
    default:
      return Code::kDeviceFailure;
  }
}

}  // namespace

Status ToStatus(cudaError_t error) {
  if (error == cudaSuccess) return {};
  return Error(CodeOf(error), "CUDA: %s", cudaGetErrorString(error));
}

Status ToStatus(cublasStatus_t error) {
  if (error == CUBLAS_STATUS_SUCCESS) return {};
  return Error(CodeOf(error), "cuBLAS: %s", cublasGetStatusString(error));
}

}  // namespace insitu::device::cuda
