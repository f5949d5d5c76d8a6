// Elements as ONNX stores them. Those of 2 or 4 bits share bytes, the first in
// the lowest bits, where our tensors give each a byte.
#ifndef COMMON_TYPES_PACKING_H_
#define COMMON_TYPES_PACKING_H_

#include <algorithm>
#include <cstdint>

#include "common/types/tensor.h"

namespace insitu {

inline int64_t PackedBytes(DType dtype, int64_t count) {
  return (count * BitsOf(dtype) + 7) / 8;
}

// These two take a contiguous tensor of such elements.
inline void Pack(const Tensor& tensor, uint8_t* packed) {
  const int bits = BitsOf(tensor.dtype());
  std::fill_n(packed, PackedBytes(tensor.dtype(), tensor.size()), 0);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    packed[i * bits / 8] |= (tensor.data<uint8_t>()[i] & ((1 << bits) - 1))
                            << (i * bits % 8);
  }
}

inline void Unpack(const uint8_t* packed, Tensor& tensor) {
  const int bits = BitsOf(tensor.dtype());
  for (int64_t i = 0; i < tensor.size(); ++i) {
    tensor.mutable_data<uint8_t>()[i] =
        (packed[i * bits / 8] >> (i * bits % 8)) & ((1 << bits) - 1);
  }
}

}  // namespace insitu

#endif  // COMMON_TYPES_PACKING_H_
