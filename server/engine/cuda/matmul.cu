// Matrix products through cuBLAS. Vectors are treated as matrices of one row or
// column, and a view is copied only if cuBLAS cannot describe its strides.

#include <algorithm>
#include <array>
#include <cinttypes>
#include <optional>
#include <utility>

#include "server/engine/cuda/kernels.h"
#include "server/engine/cuda/launch.cuh"

namespace insitu::device::cuda {
namespace {

// syrk does half of gemm's arithmetic, but is slow unless the result alone can
// fill the device: on an H200, 10 to 120 times slower for a 100 x 100 result of
// a million terms. From these sizes on it was the faster in both precisions.
constexpr int64_t kMinSyrkOrder = 2048;
constexpr int64_t kMinSyrkTerms = 2048;

template <typename T>
struct Blas;

template <>
struct Blas<float> {
  static constexpr auto kDot = cublasSdot_64;
  static constexpr auto kGemv = cublasSgemv_64;
  static constexpr auto kGemm = cublasSgemm_64;
  static constexpr auto kSyrk = cublasSsyrk_64;
};

template <>
struct Blas<double> {
  static constexpr auto kDot = cublasDdot_64;
  static constexpr auto kGemv = cublasDgemv_64;
  static constexpr auto kGemm = cublasDgemm_64;
  static constexpr auto kSyrk = cublasDsyrk_64;
};

Tensor Transposed(Tensor matrix) {
  std::swap(matrix.shape[0], matrix.shape[1]);
  std::swap(matrix.strides[0], matrix.strides[1]);
  return matrix;
}

// How to get a matrix from one that is stored column by column.
struct Storage {
  cublasOperation_t operation;
  int64_t leading_dimension;
};

std::optional<Storage> StorageOf(const Tensor& matrix) {
  for (const cublasOperation_t operation : {CUBLAS_OP_N, CUBLAS_OP_T}) {
    const Tensor stored =
        operation == CUBLAS_OP_N ? matrix : Transposed(matrix);
    const int64_t rows = stored.shape[0];
    const int64_t leading = stored.shape[1] == 1 ? rows : stored.strides[1];
    if ((rows == 1 || stored.strides[0] == 1) && leading >= rows) {
      return Storage{operation, leading};
    }
  }
  return std::nullopt;
}

// The step between the elements of a matrix of one row or one column.
int64_t IncrementOf(const Tensor& vector) {
  return std::max({vector.strides[0], vector.strides[1], int64_t{1}});
}

Status AllocateLike(const Tensor& tensor, Scratch& scratch, Tensor* packed) {
  INSITU_DEVICE_TRY(scratch.Allocate(tensor.size() * SizeOf(tensor.dtype)));
  *packed = Packed(scratch.data(), tensor.dtype, tensor.extents());
  return {};
}

Status PackIfNeeded(Queue& queue, Scratch& scratch, Tensor* matrix) {
  if (StorageOf(*matrix)) return {};
  const Tensor original = *matrix;
  INSITU_DEVICE_TRY(AllocateLike(original, scratch, matrix));
  return Cast(queue, original, *matrix);
}

// Copies the lower triangle of a column-major matrix to the upper.
template <typename T>
__global__ void __launch_bounds__(kBlockThreads)
    MirrorKernel(T* matrix, const int64_t leading_dimension) {
  AwaitEarlierKernels();
  const int64_t column = blockIdx.x;
  for (int64_t row = threadIdx.x; row < column; row += kBlockThreads) {
    matrix[row + column * leading_dimension] =
        matrix[column + row * leading_dimension];
  }
}

enum class Routine { kDot, kGemv, kGemm, kSyrk };

// c = a @ b + beta * c, for non-empty matrices that all have a Storage.
template <typename T>
struct Product {
  static constexpr T kOne = 1;

  static T* Data(const Tensor& tensor) {
    return reinterpret_cast<T*>(tensor.data);
  }

  Product Transpose() const {
    return {Transposed(b), Transposed(a), Transposed(c), beta};
  }

  // Ignores beta.
  Status Dot(cublasHandle_t blas) const {
    INSITU_DEVICE_TRY(
        ToStatus(cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_DEVICE)));
    const cublasStatus_t result =
        Blas<T>::kDot(blas, a.shape[1], Data(a), IncrementOf(a), Data(b),
                      IncrementOf(b), Data(c));
    INSITU_DEVICE_TRY(
        ToStatus(cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_HOST)));
    return ToStatus(result);
  }

  Status Gemv(cublasHandle_t blas) const {
    if (c.shape[1] != 1) return Transpose().Gemv(blas);
    const Storage storage = *StorageOf(a);
    const Tensor stored = storage.operation == CUBLAS_OP_N ? a : Transposed(a);
    return ToStatus(Blas<T>::kGemv(
        blas, storage.operation, stored.shape[0], stored.shape[1], &kOne,
        Data(a), storage.leading_dimension, Data(b), IncrementOf(b), &beta,
        Data(c), IncrementOf(c)));
  }

  Status Gemm(cublasHandle_t blas) const {
    const Storage result = *StorageOf(c);
    if (result.operation == CUBLAS_OP_T) return Transpose().Gemm(blas);
    const Storage left = *StorageOf(a);
    const Storage right = *StorageOf(b);
    return ToStatus(Blas<T>::kGemm(
        blas, left.operation, right.operation, c.shape[0], c.shape[1],
        a.shape[1], &kOne, Data(a), left.leading_dimension, Data(b),
        right.leading_dimension, &beta, Data(c), result.leading_dimension));
  }

  // Needs beta to be 0. The result is symmetric, so its orientation is moot.
  Status Syrk(Queue& queue) const {
    const Storage left = *StorageOf(a);
    const int64_t leading = StorageOf(c)->leading_dimension;
    INSITU_DEVICE_TRY(ToStatus(
        Blas<T>::kSyrk(queue.blas(), CUBLAS_FILL_MODE_LOWER, left.operation,
                       c.shape[0], a.shape[1], &kOne, Data(a),
                       left.leading_dimension, &beta, Data(c), leading)));
    return Launch(queue, MirrorKernel<T>, c.shape[0], Data(c), leading);
  }

  Status Run(Queue& queue, Routine routine) const {
    if (routine == Routine::kDot) return Dot(queue.blas());
    if (routine == Routine::kGemv) return Gemv(queue.blas());
    if (routine == Routine::kGemm) return Gemm(queue.blas());
    return Syrk(queue);
  }

  Tensor a;
  Tensor b;
  Tensor c;
  T beta;
};

Routine ChooseRoutine(const Tensor& a, const Tensor& b) {
  if (a.shape[0] == 1 && b.shape[1] == 1) return Routine::kDot;
  if (a.shape[0] == 1 || b.shape[1] == 1) return Routine::kGemv;
  if (b == Transposed(a) && a.shape[0] >= kMinSyrkOrder &&
      a.shape[1] >= kMinSyrkTerms) {
    return Routine::kSyrk;
  }
  return Routine::kGemm;
}

Status FillWithZeros(Queue& queue, const Tensor& out) {
  Scratch scratch(queue.buffers());
  INSITU_DEVICE_TRY(scratch.Allocate(1));
  INSITU_DEVICE_TRY(
      ToStatus(cudaMemsetAsync(scratch.data(), 0, 1, queue.stream())));
  Tensor zeros;
  INSITU_DEVICE_TRY(Broadcast(Packed(scratch.data(), DType::kBool, {}),
                              out.extents(), &zeros));
  return Cast(queue, zeros, out);
}

template <typename T>
Status MultiplyMatrices(Queue& queue, Tensor a, Tensor b, bool accumulate,
                        const Tensor& out) {
  if (out.size() == 0) return {};
  if (a.shape[1] == 0) return accumulate ? Status{} : FillWithZeros(queue, out);

  const bool is_gram = b == Transposed(a);
  Scratch a_copy(queue.buffers());
  Scratch b_copy(queue.buffers());
  INSITU_DEVICE_TRY(PackIfNeeded(queue, a_copy, &a));
  if (is_gram) b = Transposed(a);
  INSITU_DEVICE_TRY(PackIfNeeded(queue, b_copy, &b));

  const Routine routine = ChooseRoutine(a, b);
  const bool can_accumulate =
      routine == Routine::kGemv || routine == Routine::kGemm;
  if (StorageOf(out) && (can_accumulate || !accumulate)) {
    return Product<T>{a, b, out, accumulate ? T{1} : T{0}}.Run(queue, routine);
  }
  Scratch scratch(queue.buffers());
  Tensor product;
  INSITU_DEVICE_TRY(AllocateLike(out, scratch, &product));
  INSITU_DEVICE_TRY((Product<T>{a, b, product, 0}.Run(queue, routine)));
  if (!accumulate) return Cast(queue, product, out);
  return Elementwise(queue, "add", std::array{out, product}, out);
}

Status CheckOperands(const Tensor& a, const Tensor& b, const Tensor& out) {
  if (a.rank == 0 || b.rank == 0) {
    return Error(Code::kInvalidArgument, "an operand is a scalar");
  }
  if (a.rank > 2 || b.rank > 2) {
    return Error(Code::kUnsupported,
                 "there is no kernel for operands of ranks %d and %d", a.rank,
                 b.rank);
  }
  if (a.shape[a.rank - 1] != b.shape[0]) {
    return Error(Code::kInvalidArgument,
                 "the inner extents %" PRId64 " and %" PRId64 " differ",
                 a.shape[a.rank - 1], b.shape[0]);
  }
  Tensor expected = WithoutAxis(b, 0);
  if (a.rank == 2) expected = WithAxis(expected, 0, a.shape[0]);
  INSITU_DEVICE_TRY(CheckShape(out, expected.extents(), "the output"));
  INSITU_DEVICE_TRY(CheckType(b, a.dtype, "the second operand"));
  return CheckType(out, a.dtype, "the output");
}

}  // namespace

Status MatMul(Queue& queue, const Tensor& a, const Tensor& b, bool accumulate,
              const Tensor& out) {
  INSITU_DEVICE_TRY(CheckOperands(a, b, out));
  const Tensor left = a.rank == 1 ? WithAxis(a, 0, 1) : a;
  const Tensor right = b.rank == 1 ? WithAxis(b, 1, 1) : b;
  Tensor result = a.rank == 1 ? WithAxis(out, 0, 1) : out;
  if (b.rank == 1) result = WithAxis(result, 1, 1);
  switch (a.dtype) {
    case DType::kFloat32:
      return MultiplyMatrices<float>(queue, left, right, accumulate, result);
    case DType::kFloat64:
      return MultiplyMatrices<double>(queue, left, right, accumulate, result);
    default:
      return Error(Code::kUnsupported, "there is no kernel for %s",
                   NameOf(a.dtype));
  }
}

}  // namespace insitu::device::cuda
