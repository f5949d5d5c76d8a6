// The programs behind the steps of `glm`.
#ifndef SERVER_PROCEDURES_REGRESSION_PROGRAMS_H_
#define SERVER_PROCEDURES_REGRESSION_PROGRAMS_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "server/procedures/recording.h"
#include "server/procedures/regression/factor.h"
#include "server/procedures/regression/model.h"

namespace insitu::procedures::regression {

using NamedOutputs = std::vector<std::pair<std::string, Lazy>>;

// The parameters are "coefficients", "null_intercept", "scale" and "bread".
class Programs {
 public:
  // `model` must outlive this.
  explicit Programs(const Model& model);

  // The outputs named "valid ..." are NaN if a value is outside its range.
  NamedOutputs Start(Method method) const;
  NamedOutputs Iteration(Method method) const;
  NamedOutputs Finish() const;

 private:
  // The outputs of the op `glm.working`.
  struct Working {
    Lazy root_weight;
    Lazy score;
    Lazy deviance;
  };

  Working At(Lazy y, Lazy eta) const;
  Working AtCoefficients(Method method) const;
  Working AtNull() const;
  Lazy StartingEta() const;
  Lazy ResponseInRange() const;

  Lazy Weighted(Lazy values) const;
  Lazy Total(Lazy values) const { return SumOverRows(Weighted(values)); }
  // x @ coefficients, and x.T @ values.
  Lazy Combination() const;
  Lazy Products(Lazy values) const;
  Lazy Information(Method method, const Working& rows) const;
  Lazy Pearson(const Working& rows) const;

  const Model& model_;
  const Attributes family_;
  const Lazy x_;
  const Lazy y_;
  const std::optional<Lazy> offset_;
  const std::optional<Lazy> freq_weights_;
  const std::optional<Lazy> var_weights_;
  // Their product.
  const std::optional<Lazy> weights_;
  const Lazy coefficients_;
  const Lazy null_intercept_;
  const Lazy scale_;
  const Lazy bread_;
};

}  // namespace insitu::procedures::regression

#endif  // SERVER_PROCEDURES_REGRESSION_PROGRAMS_H_
