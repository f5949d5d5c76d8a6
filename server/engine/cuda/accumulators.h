// The states that reductions build. Each has Empty() for no elements, Of(x) for
// one, and Merge(a, b) for the elements of both. They work in float64, which
// holds every bool and float32 exactly.

#ifndef INSITU_SERVER_ENGINE_CUDA_ACCUMULATORS_H_
#define INSITU_SERVER_ENGINE_CUDA_ACCUMULATORS_H_

#include <cmath>

#include "server/engine/cuda/element_functions.h"
#include "server/engine/cuda/host_device.h"

namespace insitu::device::cuda {

struct SumAccumulator {
  using State = double;
  INSITU_HOST_DEVICE static State Empty() { return 0; }
  INSITU_HOST_DEVICE static State Of(double x) { return x; }
  INSITU_HOST_DEVICE static State Merge(State a, State b) { return a + b; }
};

struct MinAccumulator {
  using State = double;
  INSITU_HOST_DEVICE static State Empty() { return HUGE_VAL; }
  INSITU_HOST_DEVICE static State Of(double x) { return x; }
  INSITU_HOST_DEVICE static State Merge(State a, State b) {
    return Minimum()(a, b);
  }
};

struct MaxAccumulator {
  using State = double;
  INSITU_HOST_DEVICE static State Empty() { return -HUGE_VAL; }
  INSITU_HOST_DEVICE static State Of(double x) { return x; }
  INSITU_HOST_DEVICE static State Merge(State a, State b) {
    return Maximum()(a, b);
  }
};

struct AnyAccumulator {
  using State = bool;
  INSITU_HOST_DEVICE static State Empty() { return false; }
  INSITU_HOST_DEVICE static State Of(double x) { return x != 0; }
  INSITU_HOST_DEVICE static State Merge(State a, State b) { return a || b; }
};

struct Moments {
  double count;
  double mean;
  double m2;  // The sum of squared deviations from the mean.
};

// Merges by the pairwise formula of Chan, Golub and LeVeque, which stays
// accurate when the mean is large beside the spread.
struct MomentsAccumulator {
  using State = Moments;
  INSITU_HOST_DEVICE static State Empty() { return {0, 0, 0}; }

  // An infinity deviates from its own mean by NaN, as in numpy.var.
  // NOLINTNEXTLINE(misc-redundant-expression)
  INSITU_HOST_DEVICE static State Of(double x) { return {1, x, x - x}; }

  INSITU_HOST_DEVICE static State Merge(State a, State b) {
    if (a.count == 0) return b;
    if (b.count == 0) return a;
    const double count = a.count + b.count;
    const double share = b.count / count;
    const double shift = b.mean - a.mean;
    // Shifting an infinite mean would make it NaN, where numpy.mean keeps it.
    const double mean = std::isfinite(shift)
                            ? a.mean + shift * share
                            : a.mean * (1 - share) + b.mean * share;
    return {count, mean, a.m2 + b.m2 + shift * (a.count * share) * shift};
  }
};

}  // namespace insitu::device::cuda

#endif  // INSITU_SERVER_ENGINE_CUDA_ACCUMULATORS_H_
