// Drives an inner loop over broadcast operands. Only the inner loop is a
// template, which keeps the build short.
#ifndef SERVER_ENGINE_KERNELS_LOOPS_H_
#define SERVER_ENGINE_KERNELS_LOOPS_H_

#include <array>
#include <cstdint>

#include "server/engine/kernel.h"

namespace insitu {

// One stretch of a contiguous output, and the inputs' elements that go with it.
struct Stretch {
  static constexpr int kMaxInputs = 3;

  std::array<const void*, kMaxInputs> inputs;
  std::array<int64_t, kMaxInputs> steps;
  void* output;
  int64_t length;

  template <typename T>
  const T* in(int index) const {
    return static_cast<const T*>(inputs[index]);
  }
  template <typename T>
  T* out() const {
    return static_cast<T*>(output);
  }
};

// By value, so that the compiler knows that the output cannot overwrite it.
using InnerLoop = void (*)(Stretch);

// A null `loop` means that the op has none for this element type.
absl::StatusOr<Tensors> RunElementwise(const KernelCall& call, InnerLoop loop);

}  // namespace insitu

#endif  // SERVER_ENGINE_KERNELS_LOOPS_H_
