#include "server/procedures/regression/programs.h"

#include <limits>

namespace insitu::procedures::regression {
namespace {

std::optional<Lazy> OptionalColumn(const Model& model,
                                   const std::optional<std::string>& name) {
  if (!name) return std::nullopt;
  return ColumnOf(model.design.rows, *name);
}

Lazy Times(Lazy values, const std::optional<Lazy>& factor) {
  return factor ? values * *factor : values;
}

Lazy Compare(Lazy values, std::string_view op, double bound) {
  return Call(op, {values, WeakScalar(values, bound)});
}

// The number of rows, or NaN unless every value is finite and passes. A count
// of the others would be refused when they are few.
Lazy CountIfAll(Lazy values, std::optional<Lazy> passes) {
  Lazy valid = Call("isfinite", {values});
  if (passes) valid = Call("logical_and", {valid, *passes});
  return SumOverRows(Call(
      "where", {valid, WeakScalar(valid, 1),
                WeakScalar(valid, std::numeric_limits<double>::quiet_NaN())}));
}

}  // namespace

Programs::Programs(const Model& model)
    : model_(model),
      family_({{"family", std::string(model.family.name)},
               {"link", std::string(model.family.link)}}),
      x_(model.design.matrix),
      y_(ColumnOf(model.design.rows, model.response)),
      offset_(OptionalColumn(model, model.offset)),
      freq_weights_(OptionalColumn(model, model.freq_weights)),
      var_weights_(OptionalColumn(model, model.var_weights)),
      weights_(freq_weights_ ? Times(*freq_weights_, var_weights_)
                             : var_weights_),
      coefficients_(x_.recording->Parameter("coefficients", {model.width()})),
      null_intercept_(x_.recording->Parameter("null_intercept", {})),
      scale_(x_.recording->Parameter("scale", {})),
      bread_(x_.recording->Parameter("bread", {model.width(), model.width()})) {
}

Programs::Working Programs::At(Lazy y, Lazy eta) const {
  const std::vector<Lazy> outputs =
      CallWithOutputs(3, "glm.working", {y, eta}, family_);
  return {outputs[0], outputs[1], outputs[2]};
}

Programs::Working Programs::AtCoefficients(Method method) const {
  if (model_.is_gaussian()) {
    const Lazy target = offset_ ? y_ - *offset_ : y_;
    return At(Call("linalg.residual", {x_, coefficients_, target}),
              Literal(x_, Tensor::Scalar(0.0)));
  }
  if (method == Method::kCholesky) {
    const Lazy eta = Combination();
    return At(y_, offset_ ? eta + *offset_ : eta);
  }
  const Lazy base =
      offset_ ? *offset_ : Call("full_like", {y_, WeakScalar(y_, 0)});
  return At(y_, Call("linalg.residual", {x_, -coefficients_, base}));
}

Programs::Working Programs::AtNull() const {
  return At(y_, offset_ ? *offset_ + null_intercept_ : null_intercept_);
}

Lazy Programs::StartingEta() const {
  switch (model_.family.id) {
    case GlmFamily::kGaussian:
      return y_;
    case GlmFamily::kBinomial:
      return Call("log", {(y_ + 0.5) / (1.5 - y_)});
    case GlmFamily::kPoisson:
      return Call("log", {y_ + 0.1});
    case GlmFamily::kGammaInverse:
      return 1 / y_;
    case GlmFamily::kGammaLog:
      break;
  }
  return Call("log", {y_});
}

Lazy Programs::ResponseInRange() const {
  if (model_.is_gaussian()) return CountIfAll(y_, std::nullopt);
  if (model_.is_gamma()) return CountIfAll(y_, Compare(y_, "greater", 0));
  const Lazy is_from_zero = Compare(y_, "greater_equal", 0);
  if (model_.family.id == GlmFamily::kPoisson) {
    return CountIfAll(y_, is_from_zero);
  }
  return CountIfAll(
      y_, Call("logical_and", {is_from_zero, Compare(y_, "less_equal", 1)}));
}

Lazy Programs::Weighted(Lazy values) const { return Times(values, weights_); }

Lazy Programs::Combination() const {
  const std::optional<Lazy>& others = model_.design.without_intercept;
  if (!others) return Call("matmul", {x_, coefficients_});
  auto slice = [&](const char* bound) {
    return Call("slice", {coefficients_},
                {{"axis", int64_t{0}}, {bound, int64_t{1}}});
  };
  return Call("matmul", {*others, slice("start")}) + slice("stop");
}

Lazy Programs::Products(Lazy values) const {
  const std::optional<Lazy>& others = model_.design.without_intercept;
  if (!others) return CrossProduct(x_, values);
  return Call("hstack", {SumOverRows(values), CrossProduct(*others, values)});
}

Lazy Programs::Information(Method method, const Working& rows) const {
  std::optional<Lazy> root;
  if (weights_) root = Call("sqrt", {*weights_});
  if (!model_.is_gaussian()) root = Times(rows.root_weight, root);
  // Frequencies can be 0, so a site must check the columns with them applied.
  if (method == Method::kCholesky && root && !freq_weights_) {
    const std::optional<Lazy>& others = model_.design.without_intercept;
    return Call("linalg.scaled_gram", {others.value_or(x_), *root},
                {{"intercept", others.has_value()}});
  }
  const Lazy weighted = root ? x_ * AsColumn(*root) : x_;
  return method == Method::kQr ? Call("linalg.triangle", {weighted})
                               : CrossProduct(weighted, weighted);
}

Lazy Programs::Pearson(const Working& rows) const {
  // For the canonical links, the weight is the variance.
  const Lazy residual = model_.family.id == GlmFamily::kGammaLog
                            ? rows.score
                            : rows.score / rows.root_weight;
  return Total(residual * residual);
}

NamedOutputs Programs::Start(Method method) const {
  const Lazy eta = StartingEta();
  const Working rows = At(y_, eta);
  const Lazy weight = rows.root_weight * rows.root_weight;
  Lazy target = offset_ ? eta - *offset_ : eta;
  if (!model_.is_gaussian()) target = weight * target + rows.score;
  // The design comes first and unchanged, so that a refusal names its column.
  NamedOutputs outputs = {
      {"score", CrossProduct(x_, Weighted(target))},
      {"response", Total(y_)},
      {"information", Information(method, rows)},
      {"input rows", model_.design.input_rows},
      {"valid response", ResponseInRange()},
  };
  if (offset_) {
    outputs.emplace_back("valid offset", CountIfAll(*offset_, std::nullopt));
    outputs.emplace_back("null score", Total(target));
    outputs.emplace_back("null information", Total(weight));
  }
  if (freq_weights_) {
    outputs.emplace_back(
        "valid freq_weights",
        CountIfAll(*freq_weights_,
                   Compare(*freq_weights_, "greater_equal", 0)));
    outputs.emplace_back("observations", SumOverRows(*freq_weights_));
  }
  if (var_weights_) {
    outputs.emplace_back(
        "valid var_weights",
        CountIfAll(*var_weights_, Compare(*var_weights_, "greater", 0)));
  }
  if (weights_) outputs.emplace_back("weight", SumOverRows(*weights_));
  return outputs;
}

NamedOutputs Programs::Iteration(Method method) const {
  const Working rows = AtCoefficients(method);
  // With nearly dependent columns, the score's rounding limits the solution.
  const bool is_extended = model_.is_gaussian() || method == Method::kQr;
  const Lazy score = Weighted(rows.score);
  NamedOutputs outputs = {
      {"score", is_extended ? Call("linalg.extended_product", {x_, score})
                            : Products(score)},
      {"deviance", Total(rows.deviance)},
  };
  if (model_.is_gaussian()) return outputs;
  outputs.emplace_back("information", Information(method, rows));
  if (model_.is_gamma()) outputs.emplace_back("pearson", Pearson(rows));
  if (offset_) {
    const Working null = AtNull();
    outputs.emplace_back("null score", Total(null.score));
    outputs.emplace_back("null information",
                         Total(null.root_weight * null.root_weight));
  }
  return outputs;
}

NamedOutputs Programs::Finish() const {
  const Working rows = AtCoefficients(Method::kCholesky);
  Lazy precision =
      model_.estimates_scale() ? 1 / scale_ : Literal(x_, Tensor::Scalar(1.0));
  precision = Times(precision, var_weights_);
  const Lazy likelihood = Call("glm.saturated", {y_, precision}, family_) -
                          rows.deviance * (precision / 2);
  NamedOutputs outputs = {
      {"deviance", Total(rows.deviance)},
      {"null deviance", Total(AtNull().deviance)},
      {"pearson", Pearson(rows)},
      {"likelihood", SumOverRows(Times(likelihood, freq_weights_))},
  };
  if (!model_.is_robust) return outputs;
  Lazy score = Times(rows.score, var_weights_);
  if (freq_weights_) score = score * Call("sqrt", {*freq_weights_});
  // With the bread applied to each row, the condition number is not squared.
  const Lazy influence = Call("matmul", {x_, bread_}) * AsColumn(score);
  outputs.emplace_back("covariance", CrossProduct(influence, influence));
  return outputs;
}

}  // namespace insitu::procedures::regression
