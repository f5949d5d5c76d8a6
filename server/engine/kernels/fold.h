#ifndef SERVER_ENGINE_KERNELS_FOLD_H_
#define SERVER_ENGINE_KERNELS_FOLD_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "common/types/tensor.h"

namespace insitu {

// A tensor laid out as row-major [outer, length, inner], where `length` stands
// for some of its axes and [outer, inner] for the others, in their order.
struct Fold {
  // `axes` rise. Copies the tensor only if its layout requires it.
  static absl::StatusOr<Fold> Along(const Tensor& x, Dims axes);

  // The `inner` elements at one position of the first two axes.
  template <typename T>
  const T* Line(int64_t outer_index, int64_t position) const {
    return tensor.data<T>() + (outer_index * length + position) * inner;
  }

  // Calls visit(cell, position, element), where `cell` counts [outer, inner].
  // Within a cell, positions rise.
  template <typename T, typename Visitor>
  void ForEach(Visitor visit) const {
    const T* element = tensor.data<T>();
    const int64_t width = inner;
    for (int64_t first = 0; first < outer * width; first += width) {
      for (int64_t position = 0; position < length; ++position) {
        for (int64_t i = 0; i < width; ++i) {
          visit(first + i, position, element[i]);
        }
        element += width;
      }
    }
  }

  Tensor tensor;
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

}  // namespace insitu

#endif  // SERVER_ENGINE_KERNELS_FOLD_H_
