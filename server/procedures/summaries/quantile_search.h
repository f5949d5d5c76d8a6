// Finds the exact quantiles of pooled columns. In each round the sites count
// their values up to some thresholds, which narrows the range of float64 in
// which each wanted order statistic lies, until one number is left.
#ifndef SERVER_PROCEDURES_SUMMARIES_QUANTILE_SEARCH_H_
#define SERVER_PROCEDURES_SUMMARIES_QUANTILE_SEARCH_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/procedures/procedure.h"

namespace insitu::procedures {

struct ColumnQuantiles {
  // Its values that are not NaN. With none, the quantiles are NaN.
  int64_t count = 0;
  std::vector<double> values;
};

class QuantileSearch {
 public:
  // The most columns, times probabilities, of one search.
  static constexpr int64_t kMaxQuantiles = 1 << 16;

  // Declares the step. Each of `matrices` has `width` columns, and `method` is
  // NumPy's linear, lower, higher, nearest or midpoint.
  static absl::StatusOr<QuantileSearch> Declare(
      ProcedureCall& call, const std::vector<Lazy>& matrices, int64_t width,
      std::vector<double> probabilities, std::string method);

  // Both lists have an entry for each column of each matrix. Sites are asked
  // nothing about a column that is not wanted.
  absl::StatusOr<std::vector<ColumnQuantiles>> Run(
      ProcedureCall& call, const std::vector<bool>& wanted) const;

 private:
  QuantileSearch() = default;

  Step step_;
  int64_t width_ = 0;
  // The thresholds for one order statistic in one round.
  int64_t probes_ = 0;
  std::vector<double> probabilities_;
  std::string method_;
};

}  // namespace insitu::procedures

#endif  // SERVER_PROCEDURES_SUMMARIES_QUANTILE_SEARCH_H_
