// One stratum's part of Cox's partial likelihood, with Efron's rule for ties.
#ifndef SERVER_ENGINE_KERNELS_COX_STRATUM_H_
#define SERVER_ENGINE_KERNELS_COX_STRATUM_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/base/stop_token.h"

namespace insitu {

// All are finite, and each event is 0 or 1.
struct CoxRows {
  absl::Span<const double> x;  // Row-major.
  absl::Span<const double> eta;
  absl::Span<const double> time;
  absl::Span<const double> event;
  int64_t columns = 0;
};

// Where the sums go. They start at zero.
struct CoxSums {
  double* log_likelihood;
  double* score;        // [columns]
  double* information;  // [columns, columns]
};

// How many rows stand behind the sums. Only rows that are still at risk at the
// first event enter them.
struct CoxSupport {
  int64_t events = 0;
  int64_t at_risk = 0;
  // For each column, the rows that differ from a value that most rows share,
  // or else at least half of the rows. Adding a constant changes no sum.
  // Rows without an event or any weight are left out.
  std::vector<int64_t> differing;
  // Each row's events less those expected, which is its weight in the score.
  std::vector<double> residuals;

  // The share of the residuals' sum of squares that the largest `rows` hold; 1
  // if all are zero. Near 1, the other rows do not blur those rows' part of the
  // score.
  double ShareOfLargest(int64_t rows) const;
};

// Takes O(rows * (log(rows) + columns^2)). `stop` may be null.
absl::StatusOr<CoxSupport> SumCoxStratum(const CoxRows& rows,
                                         const CoxSums& sums,
                                         const StopToken* stop);

}  // namespace insitu

#endif  // SERVER_ENGINE_KERNELS_COX_STRATUM_H_
