// The hot float loops, in Highway, dispatched on the CPU at run time. An
// element's result does not depend on its position or its neighbours.
#ifndef SERVER_ENGINE_KERNELS_SIMD_H_
#define SERVER_ENGINE_KERNELS_SIMD_H_

#include <cstdint>

namespace insitu::simd {

enum class UnaryOp : uint8_t { kExp, kLog, kSqrt };
enum class BinaryOp : uint8_t { kAdd, kSubtract, kMultiply, kDivide };

// `out` may be `x`.
void Apply(UnaryOp op, const double* x, double* out, int64_t count);
void Apply(UnaryOp op, const float* x, float* out, int64_t count);

// A step is 1, or 0 to repeat one element.
void Apply(BinaryOp op, const double* x, int64_t x_step, const double* y,
           int64_t y_step, double* out, int64_t count);
void Apply(BinaryOp op, const float* x, int64_t x_step, const float* y,
           int64_t y_step, float* out, int64_t count);

// Rounds to float32, as a cast does.
void Narrow(const double* x, float* out, int64_t count);

// Adds the column sums of a row-major matrix to `sums`.
void AddColumnSums(const double* x, int64_t rows, int64_t columns,
                   double* sums);

// out += x @ vector, or x.T @ vector if `transposed`, for a row-major x. These
// prefetch, and so keep up with memory on short rows, where OpenBLAS does not.
void AddMatrixVector(const double* x, int64_t rows, int64_t columns,
                     bool transposed, const double* vector, double* out);
void AddMatrixVector(const float* x, int64_t rows, int64_t columns,
                     bool transposed, const float* vector, float* out);

}  // namespace insitu::simd

#endif  // SERVER_ENGINE_KERNELS_SIMD_H_
