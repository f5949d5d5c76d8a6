// Minimises a model's penalised deviance by Newton's method, with one run of a
// step for each iteration.
#ifndef SERVER_PROCEDURES_REGRESSION_NEWTON_H_
#define SERVER_PROCEDURES_REGRESSION_NEWTON_H_

#include "absl/status/statusor.h"
#include "server/procedures/matrices.h"
#include "server/procedures/procedure.h"
#include "server/procedures/regression/factor.h"
#include "server/procedures/regression/model.h"
#include "server/procedures/regression/steps.h"

namespace insitu::procedures::regression {

// Above this, the Gram matrix could leave under 8 digits of a standard error.
inline constexpr double kLargestConditionOfCholesky = 1e4;

struct Solution {
  Vector coefficients;
  Totals totals;
  // The information at the solution. The two differ for a link that is not
  // the family's canonical one.
  Triangle expected;
  Triangle observed;
  double pearson = 0;
  // Of the model without terms. NaN if it was not found.
  double null_intercept = 0;
  int iterations = 0;
  bool converged = false;
};

// What `ridge` adds to the information's diagonal.
Vector PenaltyOf(const Model& model);

// Fails on collinearity and on separation.
absl::StatusOr<Solution> Minimise(ProcedureCall& call, const Model& model,
                                  Steps& steps);

}  // namespace insitu::procedures::regression

#endif  // SERVER_PROCEDURES_REGRESSION_NEWTON_H_
