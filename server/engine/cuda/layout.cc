#include "server/engine/cuda/layout.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <vector>

namespace insitu::device::cuda {
namespace {

// Whether one step along the layout's last axis passes over all of `axis`.
bool Continues(const Layout& layout, std::span<const Tensor> operands,
               int axis) {
  if (layout.rank == 0) return false;
  const int64_t* outer_stride = layout.strides[layout.rank - 1];
  for (const Tensor& operand : operands) {
    if (*outer_stride++ != operand.strides[axis] * operand.shape[axis]) {
      return false;
    }
  }
  return true;
}

}  // namespace

Layout MakeLayout(std::span<const Tensor> operands) {
  const Tensor& first = operands.front();
  std::vector<int> axes;
  for (int axis = 0; axis < first.rank; ++axis) {
    if (first.shape[axis] > 1) axes.push_back(axis);
  }
  std::ranges::stable_sort(axes, std::greater(), [&](int axis) {
    return std::abs(first.strides[axis]);
  });

  Layout layout{.size = first.size()};
  for (const int axis : axes) {
    if (!Continues(layout, operands, axis)) layout.shape[layout.rank++] = 1;
    layout.shape[layout.rank - 1] *= first.shape[axis];
    int64_t* stride = layout.strides[layout.rank - 1];
    for (const Tensor& operand : operands) *stride++ = operand.strides[axis];
  }
  if (layout.rank == 0) layout.shape[layout.rank++] = 1;
  return layout;
}

}  // namespace insitu::device::cuda
