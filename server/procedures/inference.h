// Tests and intervals for a model's coefficients.
#ifndef SERVER_PROCEDURES_INFERENCE_H_
#define SERVER_PROCEDURES_INFERENCE_H_

#include <optional>

#include "absl/types/span.h"
#include "common/ops/attributes.h"
#include "server/procedures/results.h"

namespace insitu::procedures {

// These give NaN for arguments outside their domains.
double NormalQuantile(double probability);
double ChiSquaredTail(double statistic, double degrees);

// The table "coefficients": term, estimate, std_error, statistic, p_value, low
// and high, for a confidence of 1 - alpha. With `degrees` of freedom the tests
// are Student's, and otherwise normal.
ResultTable CoefficientTable(const Strings& terms,
                             absl::Span<const double> estimates,
                             absl::Span<const double> std_errors, double alpha,
                             std::optional<double> degrees = std::nullopt);

}  // namespace insitu::procedures

#endif  // SERVER_PROCEDURES_INFERENCE_H_
