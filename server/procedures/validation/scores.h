// The predictions that are to be validated, and what they predict.
#ifndef SERVER_PROCEDURES_VALIDATION_SCORES_H_
#define SERVER_PROCEDURES_VALIDATION_SCORES_H_

#include <string>

#include "absl/status/statusor.h"
#include "server/procedures/procedure.h"

namespace insitu::procedures {

struct Scores {
  // The input's rows that have both a prediction and an outcome.
  Lazy rows;
  // Vectors over `rows`: from 0 to 1, and 0 or 1. Any other value in the data
  // fails the step that uses them; see ExplainBadScores.
  Lazy probability;
  Lazy outcome;
  std::string outcome_name;
};

// Reads the options `outcome`, and either `score`, or a logistic model's
// `coefficients`, `terms`, `intercept` and `offset`. Runs no step.
absl::StatusOr<Scores> ReadScores(ProcedureCall& call);

// Rewords a step's error if a value was out of range.
absl::Status ExplainBadScores(const Scores& scores, const absl::Status& status);

}  // namespace insitu::procedures

#endif  // SERVER_PROCEDURES_VALIDATION_SCORES_H_
