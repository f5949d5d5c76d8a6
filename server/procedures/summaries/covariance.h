// Means and products of deviations, to full accuracy however large the means.
#ifndef SERVER_PROCEDURES_SUMMARIES_COVARIANCE_H_
#define SERVER_PROCEDURES_SUMMARIES_COVARIANCE_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "server/procedures/matrices.h"
#include "server/procedures/procedure.h"
#include "server/procedures/summaries/numeric_input.h"

namespace insitu::procedures {

inline constexpr int64_t kMaxScatterColumns = 2048;

// Of the complete rows, of which there are at least two.
struct Scatter {
  int64_t rows = 0;
  Vector mean;
  // The sums of the products of deviations: exactly zero for a constant column.
  Matrix products;
};

// The step takes two round trips.
Step DeclareScatter(ProcedureCall& call, const NumericInput& input);
absl::StatusOr<Scatter> RunScatter(ProcedureCall& call, Step step,
                                   const Strings& names);

// Fails if the complete rows are too few.
absl::Status CheckCompleteRows(double rows, int64_t fewest);
// Fails with the name of the first column whose statistic is not finite.
absl::Status CheckFiniteColumns(const Vector& statistics, const Strings& names);

}  // namespace insitu::procedures

#endif  // SERVER_PROCEDURES_SUMMARIES_COVARIANCE_H_
