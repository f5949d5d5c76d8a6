// Sums of products with about twice float64's digits, in Highway, dispatched on
// the CPU at run time. `x` is row-major. Each returns false on a CPU without
// fused multiply-add, or if a value is not finite; its output is then of no
// use.
#ifndef SERVER_ENGINE_KERNELS_SIMD_EXTENDED_H_
#define SERVER_ENGINE_KERNELS_SIMD_EXTENDED_H_

#include <cstdint>

namespace insitu::simd {

// out = targets - x @ factors
bool TryResiduals(const double* x, int64_t rows, int64_t columns,
                  const double* factors, const double* targets, double* out);

// Adds x.T @ factors to `sums`, and what that rounds away to `errors`.
bool TryAddProducts(const double* x, int64_t rows, int64_t columns,
                    const double* factors, double* sums, double* errors);

}  // namespace insitu::simd

#endif  // SERVER_ENGINE_KERNELS_SIMD_EXTENDED_H_
