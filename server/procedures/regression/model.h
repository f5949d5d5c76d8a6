// The options of `glm`, checked against its input.
#ifndef SERVER_PROCEDURES_REGRESSION_MODEL_H_
#define SERVER_PROCEDURES_REGRESSION_MODEL_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "common/ops/glm_ops.h"
#include "server/procedures/design/design.h"
#include "server/procedures/procedure.h"

namespace insitu::procedures::regression {

struct Model {
  NamedGlmFamily family;
  // Columns of `design.rows`.
  std::string response;
  std::optional<std::string> offset;
  std::optional<std::string> freq_weights;
  std::optional<std::string> var_weights;
  Design design;

  double ridge = 0;
  bool is_robust = false;
  double alpha = 0;
  double tolerance = 0;
  int max_iterations = 0;

  int64_t width() const { return std::ssize(design.names); }
  bool is_gaussian() const { return family.id == GlmFamily::kGaussian; }
  bool is_gamma() const {
    return family.id == GlmFamily::kGammaInverse ||
           family.id == GlmFamily::kGammaLog;
  }
  // Otherwise the scale is 1.
  bool estimates_scale() const { return is_gaussian() || is_gamma(); }
  // The linear predictor at which the response has this mean.
  double Link(double mean) const;
};

absl::StatusOr<Model> ReadModel(ProcedureCall& call);

}  // namespace insitu::procedures::regression

#endif  // SERVER_PROCEDURES_REGRESSION_MODEL_H_
