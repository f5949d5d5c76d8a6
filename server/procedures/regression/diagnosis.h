// Why a model has no unique, finite estimates, in terms of its columns.
#ifndef SERVER_PROCEDURES_REGRESSION_DIAGNOSIS_H_
#define SERVER_PROCEDURES_REGRESSION_DIAGNOSIS_H_

#include "absl/status/status.h"
#include "server/procedures/matrices.h"
#include "server/procedures/regression/factor.h"
#include "server/procedures/regression/model.h"

namespace insitu::procedures::regression {

// `triangle` has a dependent column.
absl::Status CollinearityError(const Model& model, const Triangle& triangle);

// The deviance keeps falling along `step`: to zero, if `is_complete`. `start`
// is the information at the start, where every row has weight.
absl::Status SeparationError(const Model& model, const Triangle& start,
                             const Vector& step, bool is_complete);

}  // namespace insitu::procedures::regression

#endif  // SERVER_PROCEDURES_REGRESSION_DIAGNOSIS_H_
