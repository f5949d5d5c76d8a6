// The ROC curve and its area, from counts that may be binned or withheld.
#ifndef SERVER_PROCEDURES_VALIDATION_DISCRIMINATION_H_
#define SERVER_PROCEDURES_VALIDATION_DISCRIMINATION_H_

#include <vector>

#include "absl/status/statusor.h"
#include "server/procedures/results.h"

namespace insitu::procedures {

// The rows of one outcome, in each bin from the highest scores down.
struct CountsByScore {
  std::vector<double> low;
  std::vector<double> high;
  // Exact.
  double total = 0;
};

struct RankedCounts {
  // Each bin's lowest score.
  std::vector<double> thresholds;
  // Whether all rows of a bin have that very score.
  bool bins_are_ties = false;
  CountsByScore events;
  CountsByScore others;
};

struct Discrimination {
  // Pairs within a bin count half, and the rows that the intervals leave open
  // are shared out in proportion to their widths.
  double auc = 0;
  // The least and the most that any rows with these counts could give.
  double auc_low = 0;
  double auc_high = 0;
  // DeLong's, from the counts behind `auc`.
  double auc_std_error = 0;
  ResultTable curve{"roc"};
};

// Both totals must be positive. Fails if the intervals do not allow them.
absl::StatusOr<Discrimination> Discriminate(const RankedCounts& counts);

}  // namespace insitu::procedures

#endif  // SERVER_PROCEDURES_VALIDATION_DISCRIMINATION_H_
