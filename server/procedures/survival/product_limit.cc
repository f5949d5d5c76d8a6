// The estimate at a time falls with each event up to it, and rises with each
// other row. So its extremes lie at two corners of the counts' bounds.
#include "server/procedures/survival/product_limit.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace insitu::procedures {
namespace {

using Bound = int64_t CountBounds::*;

// For each time: the estimate if the events up to it are at the bound `early`,
// and all other counts at `other`.
std::vector<double> CornerCurve(absl::Span<const CurvePoint> points,
                                Bound early, Bound other) {
  std::vector<double> curve;
  double survival = 1;
  for (size_t last = 0; last < points.size(); ++last) {
    // Moving these events to their other bound changes the earlier risk sets.
    const size_t first = points[last].events.exact() ? last : 0;
    if (first == 0) survival = 1;
    int64_t at_risk = points[last].at_risk.*other - points[last].events.*other -
                      points[last].censored.*other;
    for (size_t i = last + 1; i-- > first;) {
      const int64_t survivors = at_risk + points[i].censored.*other;
      at_risk = survivors + points[i].events.*early;
      if (at_risk == 0) continue;
      survival *= static_cast<double>(survivors) / static_cast<double>(at_risk);
    }
    curve.push_back(survival);
  }
  return curve;
}

// The term of Greenwood's sum, which rises with events and falls with
// survivors.
double GreenwoodTerm(int64_t events, int64_t survivors) {
  if (events == 0) return 0;
  if (survivors == 0) return std::numeric_limits<double>::infinity();
  return static_cast<double>(events) / static_cast<double>(survivors) /
         static_cast<double>(survivors + events);
}

// `spread` is the signed half-width for -log(survival).
double LogLogLimit(double survival, double spread) {
  if (survival == 0 || survival == 1) return survival;
  return std::pow(survival, std::exp(spread / -std::log(survival)));
}

// No counts within the bounds have a lower limit under this. Greenwood's sum is
// at most `greenwood`, and at most -log(survival) / `survivors`. With either in
// its place, the limit is least at one end of the estimate's range.
double LowestLimit(const CurvePoint& point, int64_t rows, int64_t survivors,
                   double greenwood, double z) {
  if (point.least == point.most || point.least == 0) {
    return LogLogLimit(point.least, z * std::sqrt(greenwood));
  }
  // Without an event the limit is 1, and one event takes at least this much.
  const double most = std::min(point.most, 1 - 1 / static_cast<double>(rows));
  double by_sum = 1;
  double by_survivors = 1;
  for (const double survival : {point.least, most}) {
    const double cap = -std::log(survival) / static_cast<double>(survivors);
    by_sum = std::min(by_sum, LogLogLimit(survival, z * std::sqrt(greenwood)));
    by_survivors =
        std::min(by_survivors, LogLogLimit(survival, z * std::sqrt(cap)));
  }
  return std::max(by_sum, by_survivors);
}

}  // namespace

std::vector<CurvePoint> ProductLimit(absl::Span<const CountBounds> cells,
                                     double z) {
  constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();
  std::vector<CurvePoint> points(cells.size() / 2);
  CountBounds at_risk = cells.back();
  for (size_t i = points.size(); i-- > 0;) {
    at_risk = at_risk + cells[2 * i] + cells[2 * i + 1];
    points[i] = {at_risk, cells[2 * i + 1], cells[2 * i]};
  }
  const std::vector<double> least =
      CornerCurve(points, &CountBounds::high, &CountBounds::low);
  const std::vector<double> most =
      CornerCurve(points, &CountBounds::low, &CountBounds::high);

  double greenwood = 0;  // The most that the sum can be.
  bool is_settled = true;
  int64_t survivors = 0;  // The fewest after the last event.
  for (size_t i = 0; i < points.size(); ++i) {
    CurvePoint& point = points[i];
    is_settled &= point.events.high == 0 || point.at_risk.exact();
    if (point.at_risk.high == 0 && most[i] > 0) {
      point.least = point.most = point.std_error = kUnknown;
      point.low = point.high = kUnknown;
      continue;
    }
    greenwood +=
        GreenwoodTerm(point.events.high, point.at_risk.low - point.events.low);
    point.least = least[i];
    point.most = most[i];
    point.std_error = is_settled ? most[i] * std::sqrt(greenwood) : kUnknown;
    if (point.events.high > 0) survivors = point.at_risk.low - point.events.low;
    // This limit rises with the estimate, under either cap of LowestLimit.
    const double cap = -std::log(most[i]) / static_cast<double>(survivors);
    point.high = LogLogLimit(most[i], -z * std::sqrt(std::min(greenwood, cap)));
    point.low =
        LowestLimit(point, points[0].at_risk.high, survivors, greenwood, z);
  }
  return points;
}

}  // namespace insitu::procedures
