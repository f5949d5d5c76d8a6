// The Kaplan-Meier estimate from counts that may be known only within bounds.
#ifndef SERVER_PROCEDURES_SURVIVAL_PRODUCT_LIMIT_H_
#define SERVER_PROCEDURES_SURVIVAL_PRODUCT_LIMIT_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"

namespace insitu::procedures {

struct CountBounds {
  int64_t low = 0;
  int64_t high = 0;

  bool exact() const { return low == high; }
  CountBounds operator+(const CountBounds& other) const {
    return {low + other.low, high + other.high};
  }
};

// The figures are NaN once nobody is at risk, unless the curve has reached 0.
struct CurvePoint {
  CountBounds at_risk;
  CountBounds events;
  CountBounds censored;
  // The least and the most that any counts within the bounds give.
  double least = 0;
  double most = 0;
  // Greenwood's. NaN unless the counts settle it.
  double std_error = 0;
  // On the log(-log) scale. It holds the interval of all such counts.
  double low = 0;
  double high = 0;
};

// `cells` are in the order of the op `survival.cells`. `z` is the interval's
// normal quantile. Where events are not exact, it takes quadratic time.
std::vector<CurvePoint> ProductLimit(absl::Span<const CountBounds> cells,
                                     double z);

}  // namespace insitu::procedures

#endif  // SERVER_PROCEDURES_SURVIVAL_PRODUCT_LIMIT_H_
