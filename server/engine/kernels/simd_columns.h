// Statistics of a row-major matrix's columns, in Highway, dispatched on the CPU
// at run time.
#ifndef SERVER_ENGINE_KERNELS_SIMD_COLUMNS_H_
#define SERVER_ENGINE_KERNELS_SIMD_COLUMNS_H_

#include <cstdint>

namespace insitu::simd {

// Adds to `sums` each column's deviations from its entry of `centres`, or their
// squares, in the order of the rows.
void AddDeviations(const double* x, int64_t rows, int64_t columns,
                   const double* centres, bool squared, double* sums);

// Adds the upper triangle of x.T @ x to the row-major `out`. On few columns,
// BLAS spends over a third of its time repacking them. Returns false, having
// done nothing, for a size or a CPU on which BLAS is the better choice.
bool TryAddGram(const double* x, int64_t rows, int64_t columns, double* out);

// Likewise with each row multiplied by its entry of `factors`, which with
// `intercept` also come before the columns of x.
bool TryAddScaledGram(const double* x, int64_t rows, int64_t columns,
                      const double* factors, bool intercept, double* out);

// Adds each row to the `columns` sums at out + cells[row] * stride, and counts
// its non-zero elements in the `columns` places after them. A cell is a whole
// number that `out` has room for, or NaN to skip the row.
void AddByCell(const double* x, int64_t rows, int64_t columns,
               const double* cells, int64_t stride, double* out);

}  // namespace insitu::simd

#endif  // SERVER_ENGINE_KERNELS_SIMD_COLUMNS_H_
