#ifndef INSITU_SERVER_ENGINE_CUDA_SELFCHECK_BARE_BLAS_H_
#define INSITU_SERVER_ENGINE_CUDA_SELFCHECK_BARE_BLAS_H_

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <cstdint>
#include <span>
#include <type_traits>
#include <vector>

#include "server/engine/cuda/selfcheck/array.h"
#include "server/engine/device.h"

namespace insitu::device::selfcheck {

// The baseline of the timings: cuBLAS with its default settings, on memory
// allocated beforehand. Each method ends by downloading its result.
template <typename T>
class BareBlas {
 public:
  BareBlas(int ordinal, std::span<const T> x, int rows, bool row_major)
      : rows_(rows),
        columns_(static_cast<int>(x.size() / rows)),
        row_major_(row_major),
        result_(columns_ * columns_) {
    Check(cudaSetDevice(ordinal));
    Check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    Check(cublasCreate(&blas_));
    Check(cublasSetStream(blas_, stream_));
    x_ = Allocate(x.size());
    scores_ = Allocate(rows_);
    weights_ = Allocate(columns_);
    out_ = Allocate(result_.size());
    Copy(x_, x.data(), x.size());
    Check(cudaStreamSynchronize(stream_));
  }
  BareBlas(const BareBlas&) = delete;
  BareBlas& operator=(const BareBlas&) = delete;
  ~BareBlas() {
    for (T* memory : {x_, scores_, weights_, out_}) Check(cudaFree(memory));
    Check(cublasDestroy(blas_));
    Check(cudaStreamDestroy(stream_));
  }

  // X.T @ (X @ w): the gradient step's products, with nothing between them.
  void TwoGemvs(std::span<const T> weights) {
    Copy(weights_, weights.data(), weights.size());
    Gemv(Forward(), weights_, scores_);
    Gemv(Backward(), scores_, out_);
    Download(columns_);
  }

  void GramByGemm() {
    Check(Pick(cublasSgemm, cublasDgemm)(
        blas_, Backward(), Forward(), columns_, columns_, rows_, &kOne, x_,
        leading(), x_, leading(), &kZero, out_, columns_));
    Download(result_.size());
  }

  void GramBySyrk() {
    Check(Pick(cublasSsyrk, cublasDsyrk)(blas_, CUBLAS_FILL_MODE_LOWER,
                                         Backward(), columns_, rows_, &kOne, x_,
                                         leading(), &kZero, out_, columns_));
    Download(result_.size());
  }

 private:
  static constexpr T kZero = 0;
  static constexpr T kOne = 1;

  // Success is 0 for both CUDA and cuBLAS.
  static void Check(int error) {
    if (error != 0) Require({Code::kDeviceFailure, "a bare CUDA call failed"});
  }

  template <typename ForFloat, typename ForDouble>
  static auto Pick(ForFloat for_float, ForDouble for_double) {
    if constexpr (std::is_same_v<T, float>) {
      return for_float;
    } else {
      return for_double;
    }
  }

  static T* Allocate(size_t count) {
    void* memory = nullptr;
    Check(cudaMalloc(&memory, count * sizeof(T)));
    return static_cast<T*>(memory);
  }

  // What makes X, and X.T, of the column-major matrix that cuBLAS sees.
  cublasOperation_t Forward() const {
    return row_major_ ? CUBLAS_OP_T : CUBLAS_OP_N;
  }
  cublasOperation_t Backward() const {
    return row_major_ ? CUBLAS_OP_N : CUBLAS_OP_T;
  }
  int leading() const { return row_major_ ? columns_ : rows_; }

  void Gemv(cublasOperation_t operation, const T* vector, T* result) {
    Check(Pick(cublasSgemv, cublasDgemv)(
        blas_, operation, leading(), row_major_ ? rows_ : columns_, &kOne, x_,
        leading(), vector, 1, &kZero, result, 1));
  }

  void Copy(T* to, const T* from, size_t count) {
    Check(cudaMemcpyAsync(to, from, count * sizeof(T), cudaMemcpyDefault,
                          stream_));
  }

  void Download(size_t count) {
    Copy(result_.data(), out_, count);
    Check(cudaStreamSynchronize(stream_));
  }

  const int rows_;
  const int columns_;
  const bool row_major_;
  std::vector<T> result_;
  cudaStream_t stream_ = nullptr;
  cublasHandle_t blas_ = nullptr;
  T* x_ = nullptr;
  T* scores_ = nullptr;
  T* weights_ = nullptr;
  T* out_ = nullptr;
};

}  // namespace insitu::device::selfcheck

#endif  // INSITU_SERVER_ENGINE_CUDA_SELFCHECK_BARE_BLAS_H_
