#include "server/engine/kernels/fold.h"

#include <algorithm>

#include "common/base/errors.h"

namespace insitu {

absl::StatusOr<Fold> Fold::Along(const Tensor& x, Dims axes) {
  Fold fold;
  // Axes that lie between the chosen ones move in front of them.
  const int64_t last = axes.empty() ? -1 : axes.back();
  Shape order;
  for (int axis = 0; axis <= last; ++axis) {
    if (std::ranges::binary_search(axes, axis)) continue;
    order.push_back(axis);
    fold.outer *= x.dim(axis);
  }
  for (int64_t axis : axes) {
    order.push_back(axis);
    fold.length *= x.shape()[axis];
  }
  for (int64_t axis = last + 1; axis < x.rank(); ++axis) {
    order.push_back(axis);
    fold.inner *= x.shape()[axis];
  }
  ASSIGN_OR_RETURN(fold.tensor, x.Permuted(order).Contiguous());
  // An empty tensor can have a vast other axis, which no loop should walk.
  if (x.size() == 0) fold.outer = 0;
  return fold;
}

}  // namespace insitu
