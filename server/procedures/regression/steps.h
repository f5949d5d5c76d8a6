// What the sites compute for `glm`. Each step is one pass over the rows, in one
// round trip.
#ifndef SERVER_PROCEDURES_REGRESSION_STEPS_H_
#define SERVER_PROCEDURES_REGRESSION_STEPS_H_

#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/procedures/matrices.h"
#include "server/procedures/procedure.h"
#include "server/procedures/regression/factor.h"
#include "server/procedures/regression/model.h"

namespace insitu::procedures::regression {

// Sums over the rows at one set of means.
struct Evaluation {
  // The information as Triangle takes it. Empty in a gaussian iteration, since
  // it stays as it was at the start.
  Matrix information;
  // At the start, the right side of the normal equations.
  Vector score;
  double deviance = 0;
  // Pearson's statistic, if the scale is estimated.
  double pearson = 0;
  // Of the model with only an intercept and the offset, if there is an offset.
  double null_score = 0;
  double null_information = 0;
};

struct Totals {
  double input_rows = 0;
  double rows = 0;
  // With `freq_weights`, their sum.
  double observations = 0;
  // Of both kinds of weight multiplied, and of the response times that.
  double weight = 0;
  double response = 0;
};

struct Start {
  // Where each row's mean is near its own response.
  Evaluation sums;
  Totals totals;
};

struct Finish {
  double deviance = 0;
  double null_deviance = 0;
  double pearson = 0;
  double log_likelihood = 0;
  // If the model asks for it.
  Matrix robust_covariance;
};

class Steps {
 public:
  // Declares every step that the fit may need. Both must outlive this.
  Steps(ProcedureCall& call, const Model& model);

  bool Offers(Method method) const { return starts_.contains(method); }

  // Fails if there are no rows, or a value is outside its range.
  absl::StatusOr<Start> RunStart(Method method);
  // The deviance is NaN if a mean is outside the family's range.
  absl::StatusOr<Evaluation> RunIteration(Method method,
                                          const Vector& coefficients,
                                          double null_intercept);
  // `scale` is the likelihood's, and `bread` the inverse of the information.
  absl::StatusOr<Finish> RunFinish(const Vector& coefficients,
                                   double null_intercept, double scale,
                                   const Matrix& bread);

 private:
  struct NamedStep {
    Step step;
    std::map<std::string, int> positions;
  };
  class Sums;

  absl::StatusOr<Sums> Run(const NamedStep& step,
                           const std::map<std::string, Tensor>& parameters);
  absl::Status CheckRanges(const Sums& sums) const;

  ProcedureCall& call_;
  const Model& model_;
  std::map<Method, NamedStep> starts_;
  std::map<Method, NamedStep> iterations_;
  NamedStep finish_;
};

}  // namespace insitu::procedures::regression

#endif  // SERVER_PROCEDURES_REGRESSION_STEPS_H_
