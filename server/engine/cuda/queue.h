#ifndef INSITU_SERVER_ENGINE_CUDA_QUEUE_H_
#define INSITU_SERVER_ENGINE_CUDA_QUEUE_H_

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <array>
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
  static Status Create(int ordinal, int64_t budget_bytes, bool launch_early,
                       std::unique_ptr<Queue>* queue);
  ~Queue() override;

  cudaStream_t stream() const { return stream_; }
  cublasHandle_t blas() const { return blas_; }
  BufferTable& buffers() { return *buffers_; }

  // Whether kernels start before earlier ones end; see AwaitEarlierKernels.
  bool launches_early() const { return launch_early_; }

  // May block. The source is free for reuse on return.
  Status Upload(const void* source, int64_t bytes, std::byte* destination);

  // Both block until the stream is idle.
  Status Download(const std::byte* source, int64_t bytes, void* destination);
  Status Synchronize();

 private:
  explicit Queue(bool launch_early) : launch_early_(launch_early) {}

  Status CreatePool(int ordinal, int64_t budget_bytes);
  Status CreateBlas();
  Status Allocate(int64_t bytes, std::byte** data) override;
  void Free(std::byte* data) override;

  const bool launch_early_;
  cudaStream_t stream_ = nullptr;
  cudaMemPool_t pool_ = nullptr;
  cublasHandle_t blas_ = nullptr;
  std::unique_ptr<BufferTable> buffers_;
  // Copies of the small uploads queued since the stream was last idle, so that
  // sending a step's parameters needs no round trip to the device.
  std::array<std::byte, 64 << 10> staging_;
  int64_t staged_bytes_ = 0;
};

}  // namespace insitu::device::cuda

#endif  // INSITU_SERVER_ENGINE_CUDA_QUEUE_H_
