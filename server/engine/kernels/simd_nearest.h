// The nearest of some centres to each row of a matrix, in Highway, dispatched
// on the CPU at run time. A row's result does not depend on its neighbours.
#ifndef SERVER_ENGINE_KERNELS_SIMD_NEAREST_H_
#define SERVER_ENGINE_KERNELS_SIMD_NEAREST_H_

#include <cstdint>

namespace insitu::simd {

// Centres are compared in batches of up to this many.
inline constexpr int64_t kCentreBatch = 16;

struct Centres {
  int64_t columns = 0;
  int64_t count = 0;
  // The next multiple of kCentreBatch.
  int64_t padded_count = 0;
  // Row-major, with a row for each centre whose offset is finite.
  const double* points = nullptr;
  // A row's score for a centre is the centre's offset, less the product of the
  // row with the centre's column of this [columns, padded_count] matrix.
  const double* transposed = nullptr;
  // Infinite for a centre that is not to be chosen.
  const double* offsets = nullptr;
};

// For each row of the row-major `x`, writes the position of the centre with the
// lowest score, the first of equals, and the squared distance to it. Both are
// NaN unless that distance is finite.
void FindNearest(const double* x, int64_t rows, const Centres& centres,
                 double* positions, double* squared_distances);

}  // namespace insitu::simd

#endif  // SERVER_ENGINE_KERNELS_SIMD_NEAREST_H_
