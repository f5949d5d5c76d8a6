#ifndef INSITU_SERVER_ENGINE_CUDA_QUEUE_H_
#define INSITU_SERVER_ENGINE_CUDA_QUEUE_H_

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>

#include "server/engine/cuda/buffer_table.h"
#include "server/engine/device.h"

namespace insitu::device::cuda {

// A stream, with the cuBLAS handle and the memory that are ordered on it: a
// buffer may be released as soon as its last use is queued. Not thread-safe.
// Its device must be current for every call, and for destruction.
class Queue final : private Allocator {
 public:
  static Status Create(int ordinal, int64_t budget_bytes,
                       std::unique_ptr<Queue>* queue);
  ~Queue() override;

  cudaStream_t stream() const { return stream_; }
  cublasHandle_t blas() const { return blas_; }
  BufferTable& buffers() { return *buffers_; }

  // Both block until the stream is idle.
  Status Synchronize();
  Status Transfer(void* to, const void* from, int64_t bytes,
                  cudaMemcpyKind direction);

 private:
  Queue() = default;

  Status CreatePool(int ordinal, int64_t budget_bytes);
  Status CreateBlas();
  Status Allocate(int64_t bytes, std::byte** data) override;
  void Free(std::byte* data) override;

  cudaStream_t stream_ = nullptr;
  cudaMemPool_t pool_ = nullptr;
  cublasHandle_t blas_ = nullptr;
  std::unique_ptr<BufferTable> buffers_;
};

}  // namespace insitu::device::cuda

#endif  // INSITU_SERVER_ENGINE_CUDA_QUEUE_H_
