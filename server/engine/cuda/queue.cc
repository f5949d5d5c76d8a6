#include "server/engine/cuda/queue.h"

#include <cstring>
#include <utility>

#include "server/engine/cuda/cuda_status.h"
#include "server/engine/cuda/status.h"

namespace insitu::device::cuda {

Status Queue::Create(int ordinal, int64_t budget_bytes, bool launch_early,
                     std::unique_ptr<Queue>* queue) {
  std::unique_ptr<Queue> fresh(new Queue(launch_early));
  INSITU_DEVICE_TRY(ToStatus(
      cudaStreamCreateWithFlags(&fresh->stream_, cudaStreamNonBlocking)));
  INSITU_DEVICE_TRY(fresh->CreatePool(ordinal, budget_bytes));
  INSITU_DEVICE_TRY(fresh->CreateBlas());
  Allocator& allocator = *fresh;
  fresh->buffers_ = std::make_unique<BufferTable>(allocator, budget_bytes);
  *queue = std::move(fresh);
  return {};
}

Queue::~Queue() {
  buffers_.reset();
  if (stream_ != nullptr) cudaStreamSynchronize(stream_);
  if (blas_ != nullptr) cublasDestroy(blas_);
  if (pool_ != nullptr) cudaMemPoolDestroy(pool_);
  if (stream_ != nullptr) cudaStreamDestroy(stream_);
}

Status Queue::CreatePool(int ordinal, int64_t budget_bytes) {
  cudaMemPoolProps properties = {};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = ordinal;
  INSITU_DEVICE_TRY(ToStatus(cudaMemPoolCreate(&pool_, &properties)));
  // By default a pool returns its free memory at each synchronisation, and
  // every step would pay to map its temporaries again.
  uint64_t retained_bytes = budget_bytes;
  return ToStatus(cudaMemPoolSetAttribute(
      pool_, cudaMemPoolAttrReleaseThreshold, &retained_bytes));
}

Status Queue::CreateBlas() {
  INSITU_DEVICE_TRY(ToStatus(cublasCreate(&blas_)));
  INSITU_DEVICE_TRY(ToStatus(cublasSetStream(blas_, stream_)));
  // Rules out TF32, emulation and reduced-precision sums.
  return ToStatus(cublasSetMathMode(blas_, CUBLAS_PEDANTIC_MATH));
}

Status Queue::Synchronize() {
  const cudaError_t error = cudaStreamSynchronize(stream_);
  staged_bytes_ = 0;
  if (error == cudaSuccess) return {};
  return Error(Code::kDeviceFailure, "queued work failed: %s",
               cudaGetErrorString(error));
}

Status Queue::Upload(const void* source, int64_t bytes,
                     std::byte* destination) {
  if (bytes == 0) return {};
  const bool staged = bytes <= std::ssize(staging_) - staged_bytes_;
  if (staged) {
    source = std::memcpy(&staging_[staged_bytes_], source, bytes);
    staged_bytes_ += bytes;
  }
  INSITU_DEVICE_TRY(ToStatus(cudaMemcpyAsync(destination, source, bytes,
                                             cudaMemcpyHostToDevice, stream_)));
  return staged ? Status{} : Synchronize();
}

Status Queue::Download(const std::byte* source, int64_t bytes,
                       void* destination) {
  if (bytes > 0) {
    INSITU_DEVICE_TRY(ToStatus(cudaMemcpyAsync(
        destination, source, bytes, cudaMemcpyDeviceToHost, stream_)));
  }
  return Synchronize();
}

Status Queue::Allocate(int64_t bytes, std::byte** data) {
  void* memory = nullptr;
  cudaError_t error = cudaMallocFromPoolAsync(&memory, bytes, pool_, stream_);
  if (error == cudaErrorMemoryAllocation) {
    // What the pool retains may be in pieces too small for this request.
    INSITU_DEVICE_TRY(Synchronize());
    INSITU_DEVICE_TRY(ToStatus(cudaMemPoolTrimTo(pool_, 0)));
    error = cudaMallocFromPoolAsync(&memory, bytes, pool_, stream_);
  }
  *data = static_cast<std::byte*>(memory);
  return ToStatus(error);
}

// This fails only on a broken device, which the next blocking call reports.
void Queue::Free(std::byte* data) { cudaFreeAsync(data, stream_); }

}  // namespace insitu::device::cuda
