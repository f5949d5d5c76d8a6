#include "server/procedures/regression/model.h"

#include <cmath>
#include <limits>

#include "common/base/errors.h"

namespace insitu::procedures::regression {
namespace {

absl::StatusOr<NamedGlmFamily> ReadFamily(const Option& options) {
  Attributes attributes;
  for (const char* key : {"family", "link"}) {
    if (!options[key].given()) continue;
    ASSIGN_OR_RETURN(std::string name, options[key].Text());
    attributes.Set(key, std::move(name));
  }
  return FindGlmFamily(attributes);
}

absl::Status ReadSettings(const Option& options, Model& model) {
  ASSIGN_OR_RETURN(model.ridge, options["ridge"].Number(
                                    0, std::numeric_limits<double>::max(), 0));
  ASSIGN_OR_RETURN(const std::string cov_type,
                   options["cov_type"].Choice({"nonrobust", "HC0"}));
  model.is_robust = cov_type == "HC0";
  ASSIGN_OR_RETURN(model.alpha, options["alpha"].Number(1e-12, 0.5, 0.05));
  ASSIGN_OR_RETURN(model.tolerance, options["tol"].Number(1e-12, 1e-4, 1e-8));
  ASSIGN_OR_RETURN(const int64_t most,
                   options["maxiter"].Integer(2, 1000, 100));
  model.max_iterations = static_cast<int>(most);
  return absl::OkStatus();
}

}  // namespace

double Model::Link(double mean) const {
  switch (family.id) {
    case GlmFamily::kGaussian:
      return mean;
    case GlmFamily::kBinomial:
      return std::log(mean / (1 - mean));
    case GlmFamily::kGammaInverse:
      return 1 / mean;
    case GlmFamily::kPoisson:
    case GlmFamily::kGammaLog:
      break;
  }
  return std::log(mean);
}

absl::StatusOr<Model> ReadModel(ProcedureCall& call) {
  const Option options = call.options();
  Model model;
  ASSIGN_OR_RETURN(model.family, ReadFamily(options));
  RETURN_IF_ERROR(ReadSettings(options, model));
  ASSIGN_OR_RETURN(model.response,
                   call.input().NumericColumn(options["response"]));
  Strings needed = {model.response};
  for (const auto& [key, column] : {std::pair{"offset", &model.offset},
                                    {"freq_weights", &model.freq_weights},
                                    {"var_weights", &model.var_weights}}) {
    if (!options[key].given()) continue;
    ASSIGN_OR_RETURN(needed.emplace_back(),
                     call.input().NumericColumn(options[key]));
    *column = needed.back();
  }
  ASSIGN_OR_RETURN(model.design,
                   BuildDesign(call, needed, Intercept::kByOption));
  return model;
}

}  // namespace insitu::procedures::regression
