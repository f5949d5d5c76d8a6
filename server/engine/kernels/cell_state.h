// For combiners that keep their cells' positions and counts in float64.
#ifndef SERVER_ENGINE_KERNELS_CELL_STATE_H_
#define SERVER_ENGINE_KERNELS_CELL_STATE_H_

#include <cstdint>

#include "common/base/errors.h"
#include "common/types/tensor.h"
#include "server/engine/kernel.h"

namespace insitu {

// Whether it is a whole number from 0 to cells - 1.
inline bool IsCell(double position, int64_t cells) {
  return position >= 0 && position < static_cast<double>(cells) &&
         position == static_cast<double>(static_cast<int64_t>(position));
}

inline absl::Status NoSuchCellError() {
  return DataError("a row's cell is no whole number from 0 to `cells` - 1");
}

// Whether it is a number of rows, and small enough to be exact.
inline bool IsCount(double count) { return IsCell(count, int64_t{1} << 53); }

inline bool IsTooFew(double rows, int64_t min_cell) {
  return rows > 0 && rows < static_cast<double>(min_cell);
}

inline bool IsFloatState(const Tensor& part, const Shape& shape) {
  return part.dtype() == DType::kFloat64 && part.shape() == shape &&
         part.IsContiguous();
}

struct RunningMoments {
  double count = 0;
  double mean = 0;
  double deviations = 0;  // The sum of their squares.

  void Merge(const RunningMoments& other) {
    if (other.count == 0) return;
    const double delta = other.mean - mean;
    const double share = other.count / (count + other.count);
    deviations += other.deviations + delta * count * share * delta;
    mean += delta * share;
    count += other.count;
  }
};

void AddCellSumKernels(KernelTable& kernels);

}  // namespace insitu

#endif  // SERVER_ENGINE_KERNELS_CELL_STATE_H_
