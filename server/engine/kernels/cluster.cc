// Gives each row its nearest centre.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "common/base/errors.h"
#include "common/base/stop_token.h"
#include "server/engine/kernel.h"
#include "server/engine/kernels/simd_nearest.h"

namespace insitu {
namespace {

// Fills in simd::Centres for those that are finite. Measuring from their mean
// keeps the scores' digits when the data is far from zero.
void ScoreCentres(const double* points, int64_t count, int64_t columns,
                  int64_t padded, double* transposed, double* offsets) {
  std::vector<int64_t> usable;
  std::vector<double> sums(columns);
  for (int64_t centre = 0; centre < count; ++centre) {
    const double* point = points + centre * columns;
    if (!std::isfinite(
            std::inner_product(point, point + columns, point, 0.0))) {
      continue;
    }
    usable.push_back(centre);
    offsets[centre] = 0;
    for (int64_t i = 0; i < columns; ++i) sums[i] += point[i];
  }
  for (int64_t i = 0; i < columns; ++i) {
    const double origin = sums[i] / static_cast<double>(usable.size());
    for (const int64_t centre : usable) {
      const double step = points[centre * columns + i] - origin;
      transposed[i * padded + centre] = step;
      offsets[centre] += step * (step / 2 + origin);
    }
  }
}

absl::StatusOr<Tensors> AssignNearestCentres(const KernelCall& call) {
  ASSIGN_OR_RETURN(const Tensor x, call.inputs[0].Contiguous());
  ASSIGN_OR_RETURN(const Tensor points, call.inputs[1].Contiguous());
  const int64_t columns = x.dim(1);
  // Those at the end that start with NaN are not in use, and cost nothing.
  int64_t count = points.dim(0);
  while (count > 1 &&
         std::isnan(points.data<double>()[(count - 1) * columns])) {
    --count;
  }
  const int64_t padded = (count + simd::kCentreBatch - 1) / simd::kCentreBatch *
                         simd::kCentreBatch;
  ASSIGN_OR_RETURN(Tensor scratch,
                   Tensor::Zeros(DType::kFloat64, {columns + 1, padded}));
  auto* transposed = scratch.mutable_data<double>();
  double* offsets = transposed + columns * padded;
  std::fill_n(offsets, padded, std::numeric_limits<double>::infinity());
  ScoreCentres(points.data<double>(), count, columns, padded, transposed,
               offsets);
  ASSIGN_OR_RETURN(Tensor positions, call.AllocateOutput(0));
  ASSIGN_OR_RETURN(Tensor distances, call.AllocateOutput(1));
  const simd::Centres centres = {
      columns, count, padded, points.data<double>(), transposed, offsets};
  // A local array comes whole, and may take long.
  constexpr int64_t kRowsBetweenChecks = 4096;
  for (int64_t first = 0; first < x.dim(0); first += kRowsBetweenChecks) {
    if (call.stop != nullptr) {
      RETURN_IF_ERROR(call.stop->Check());
    }
    simd::FindNearest(x.data<double>() + first * columns,
                      std::min(kRowsBetweenChecks, x.dim(0) - first), centres,
                      positions.mutable_data<double>() + first,
                      distances.mutable_data<double>() + first);
  }
  return Tensors{positions, distances};
}

}  // namespace

void AddClusterKernels(KernelTable& kernels) {
  kernels["clusters.nearest"].run = AssignNearestCentres;
}

}  // namespace insitu
