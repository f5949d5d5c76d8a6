#include "server/procedures/validation/discrimination.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "common/base/errors.h"

namespace insitu::procedures {
namespace {

// Element i is the share of an outcome's rows in the first i bins.
using Shares = std::vector<double>;

// The rows that the intervals leave open, put in the last bins that can hold
// them, in proportion to the widths, or in the first bins.
struct ShareRange {
  Shares least;
  Shares likely;
  Shares most;
};

absl::StatusOr<ShareRange> RangeOf(const CountsByScore& counts) {
  const double certain = std::reduce(counts.low.begin(), counts.low.end());
  const double room =
      std::reduce(counts.high.begin(), counts.high.end()) - certain;
  const double open = counts.total - certain;
  if (open < 0 || open > room) {
    return DataError("the sites' counts by score disagree with their totals");
  }
  ShareRange range = {{0}, {0}, {0}};
  double certain_so_far = 0;
  double room_so_far = 0;
  for (size_t i = 0; i < counts.low.size(); ++i) {
    certain_so_far += counts.low[i];
    room_so_far += counts.high[i] - counts.low[i];
    auto share = [&](double more) {
      return (certain_so_far + more) / counts.total;
    };
    range.least.push_back(share(std::max(0.0, open - (room - room_so_far))));
    range.likely.push_back(share(room > 0 ? open * room_so_far / room : 0));
    range.most.push_back(share(std::min(open, room_so_far)));
  }
  return range;
}

// An event counts for `tie` against another row of its own bin. The area only
// grows when an event moves to an earlier bin, or another row to a later one,
// so the ends of the ranges give its bounds.
double AreaUnder(const Shares& events, const Shares& others, double tie) {
  double area = 0;
  for (size_t i = 1; i < events.size(); ++i) {
    area +=
        (others[i] - others[i - 1]) * std::lerp(events[i - 1], events[i], tie);
  }
  return std::min(area, 1.0);
}

// Of the mean, over `own` rows, of the share of the `opposite` ones before
// them.
double VarianceOfPlacement(const Shares& own, const Shares& opposite,
                           double rows) {
  if (rows < 2) return std::numeric_limits<double>::quiet_NaN();
  const double mean = AreaUnder(opposite, own, 0.5);
  double squares = 0;
  for (size_t i = 1; i < own.size(); ++i) {
    const double deviation = std::midpoint(opposite[i - 1], opposite[i]) - mean;
    squares += (own[i] - own[i - 1]) * deviation * deviation;
  }
  return squares / (rows - 1);
}

}  // namespace

absl::StatusOr<Discrimination> Discriminate(const RankedCounts& counts) {
  ASSIGN_OR_RETURN(const ShareRange events, RangeOf(counts.events));
  ASSIGN_OR_RETURN(const ShareRange others, RangeOf(counts.others));
  const double doubt = counts.bins_are_ties ? 0 : 0.5;
  Discrimination result = {
      .auc = AreaUnder(events.likely, others.likely, 0.5),
      .auc_low = AreaUnder(events.least, others.most, 0.5 - doubt),
      .auc_high = AreaUnder(events.most, others.least, 0.5 + doubt),
      .auc_std_error =
          std::sqrt(VarianceOfPlacement(events.likely, others.likely,
                                        counts.events.total) +
                    VarianceOfPlacement(others.likely, events.likely,
                                        counts.others.total))};
  std::vector<double> thresholds = {std::numeric_limits<double>::infinity()};
  thresholds.insert(thresholds.end(), counts.thresholds.begin(),
                    counts.thresholds.end());
  result.curve.Numbers("threshold", thresholds)
      .Numbers("fpr", others.likely)
      .Numbers("tpr", events.likely)
      .Numbers("fpr_low", others.least)
      .Numbers("fpr_high", others.most)
      .Numbers("tpr_low", events.least)
      .Numbers("tpr_high", events.most);
  return result;
}

}  // namespace insitu::procedures
