// A generalised linear model's weights, scores and deviances, row by row.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "common/base/errors.h"
#include "common/ops/glm_ops.h"
#include "server/engine/kernels/regression.h"
#include "server/engine/kernels/simd.h"

namespace insitu {
namespace {

// Means stay within exp() of this, either way. So no weight is zero, and sums
// fit the range of secure aggregation.
constexpr double kLargestEta = 100;
constexpr double kOutsideDomain = std::numeric_limits<double>::quiet_NaN();

// The outputs also hold values on the way, so that exp and log run in SIMD.
struct WorkingRows {
  int64_t count;
  const double* y;
  const double* eta;
  double* root_weight;
  double* score;
  double* deviance;

  void Exp(double* x) const { simd::Apply(simd::UnaryOp::kExp, x, x, count); }
  void Log(double* x) const { simd::Apply(simd::UnaryOp::kLog, x, x, count); }
};

double BoundedEta(double eta) {
  return std::clamp(eta, -kLargestEta, kLargestEta);
}

double TimesOwnLog(double x) { return x == 0 ? 0 : x * std::log(x); }

// The log-likelihood of a proportion at itself.
double NegativeEntropy(double y) {
  return y * (1 - y) == 0 ? 0 : TimesOwnLog(y) + TimesOwnLog(1 - y);
}

void GaussianRows(WorkingRows rows) {
  for (int64_t i = 0; i < rows.count; ++i) {
    const double residual = rows.y[i] - rows.eta[i];
    rows.root_weight[i] = 1;
    rows.score[i] = residual;
    rows.deviance[i] = residual * residual;
  }
}

// In terms of the odds of the less likely outcome, so that nothing cancels.
void BinomialRows(WorkingRows rows) {
  for (int64_t i = 0; i < rows.count; ++i) {
    rows.root_weight[i] = -std::min(std::abs(rows.eta[i]), kLargestEta) / 2;
  }
  rows.Exp(rows.root_weight);
  for (int64_t i = 0; i < rows.count; ++i) {
    rows.deviance[i] = 1 + rows.root_weight[i] * rows.root_weight[i];
  }
  std::copy_n(rows.deviance, rows.count, rows.score);
  rows.Log(rows.deviance);
  for (int64_t i = 0; i < rows.count; ++i) {
    const double odds = rows.root_weight[i] * rows.root_weight[i];
    const double one_plus_odds = rows.score[i];
    const double likelier = 1 / one_plus_odds;
    const double log1p_odds =
        rows.deviance[i] + (odds - (one_plus_odds - 1)) * likelier;
    const double sign = std::copysign(1.0, rows.eta[i]);
    const double miss = rows.y[i] - (sign + 1) / 2;
    rows.root_weight[i] *= likelier;
    rows.score[i] = miss + sign * odds * likelier;
    rows.deviance[i] =
        2 * (log1p_odds - miss * rows.eta[i] + NegativeEntropy(rows.y[i]));
  }
}

void PoissonRows(WorkingRows rows) {
  for (int64_t i = 0; i < rows.count; ++i) {
    rows.root_weight[i] = BoundedEta(rows.eta[i]) / 2;
  }
  rows.Exp(rows.root_weight);
  for (int64_t i = 0; i < rows.count; ++i) {
    const double mean = rows.root_weight[i] * rows.root_weight[i];
    rows.score[i] = rows.y[i] - mean;
    rows.deviance[i] = rows.y[i] == 0 ? 1 : rows.y[i] / mean;
  }
  rows.Log(rows.deviance);
  for (int64_t i = 0; i < rows.count; ++i) {
    const double eta = rows.eta[i];
    const double log_ratio = rows.deviance[i] + (BoundedEta(eta) - eta);
    rows.deviance[i] = eta > kLargestEta
                           ? kOutsideDomain
                           : 2 * (rows.y[i] * log_ratio - rows.score[i]);
  }
}

// From y / mean, which `deviance` holds.
void GammaDeviances(WorkingRows rows) {
  for (int64_t i = 0; i < rows.count; ++i) {
    const double ratio = rows.deviance[i];
    rows.deviance[i] =
        ratio > 0 ? 2 * (ratio - 1 - std::log(ratio)) : kOutsideDomain;
  }
}

void GammaInverseRows(WorkingRows rows) {
  for (int64_t i = 0; i < rows.count; ++i) {
    const double mean = 1 / rows.eta[i];
    rows.root_weight[i] = std::abs(mean);
    rows.score[i] = mean - rows.y[i];
    rows.deviance[i] = mean > 0 ? rows.y[i] * rows.eta[i] : kOutsideDomain;
  }
  GammaDeviances(rows);
}

void GammaLogRows(WorkingRows rows) {
  for (int64_t i = 0; i < rows.count; ++i) {
    rows.score[i] = -BoundedEta(rows.eta[i]);
  }
  rows.Exp(rows.score);
  for (int64_t i = 0; i < rows.count; ++i) {
    const double ratio = rows.y[i] * rows.score[i];
    rows.root_weight[i] = std::sqrt(ratio);
    rows.score[i] = ratio - 1;
    rows.deviance[i] =
        std::abs(rows.eta[i]) > kLargestEta ? kOutsideDomain : ratio;
  }
  GammaDeviances(rows);
}

absl::StatusOr<Tensor> DenseInput(const KernelCall& call, int input) {
  return call.inputs[input].BroadcastTo(call.outputs[0].shape).Contiguous();
}

absl::StatusOr<Tensors> GlmWorking(const KernelCall& call) {
  ASSIGN_OR_RETURN(const NamedGlmFamily family, FindGlmFamily(call.attributes));
  ASSIGN_OR_RETURN(const Tensor y, DenseInput(call, 0));
  ASSIGN_OR_RETURN(const Tensor eta, DenseInput(call, 1));
  Tensors results(3);
  for (Tensor& result : results) {
    ASSIGN_OR_RETURN(result, call.AllocateOutput());
  }
  const WorkingRows rows = {y.size(),
                            y.data<double>(),
                            eta.data<double>(),
                            results[0].mutable_data<double>(),
                            results[1].mutable_data<double>(),
                            results[2].mutable_data<double>()};
  switch (family.id) {
    case GlmFamily::kGaussian:
      GaussianRows(rows);
      break;
    case GlmFamily::kBinomial:
      BinomialRows(rows);
      break;
    case GlmFamily::kPoisson:
      PoissonRows(rows);
      break;
    case GlmFamily::kGammaInverse:
      GammaInverseRows(rows);
      break;
    case GlmFamily::kGammaLog:
      GammaLogRows(rows);
      break;
  }
  return results;
}

double LogGamma(double x) {
  int sign = 0;  // Plain lgamma writes it to a global.
  return lgamma_r(x, &sign);
}

double SaturatedLikelihood(GlmFamily family, double y, double precision) {
  switch (family) {
    case GlmFamily::kGaussian:
      return std::log(precision / (2 * std::numbers::pi)) / 2;
    case GlmFamily::kBinomial:
      if (y * (1 - y) == 0) return 0;
      return precision *
             (NegativeEntropy(y) - LogGamma(1 + y) - LogGamma(2 - y));
    case GlmFamily::kPoisson:
      return precision * (TimesOwnLog(y) - y - LogGamma(1 + y));
    case GlmFamily::kGammaInverse:
    case GlmFamily::kGammaLog:
      break;
  }
  return TimesOwnLog(precision) - precision - LogGamma(precision) - std::log(y);
}

absl::StatusOr<Tensors> GlmSaturated(const KernelCall& call) {
  ASSIGN_OR_RETURN(const NamedGlmFamily family, FindGlmFamily(call.attributes));
  ASSIGN_OR_RETURN(const Tensor y, DenseInput(call, 0));
  ASSIGN_OR_RETURN(const Tensor precision, DenseInput(call, 1));
  ASSIGN_OR_RETURN(Tensor result, call.AllocateOutput());
  std::ranges::transform(
      y.elements<double>(), precision.elements<double>(),
      result.mutable_data<double>(), [&](double response, double weight) {
        return SaturatedLikelihood(family.id, response, weight);
      });
  return OneOutput(std::move(result));
}

}  // namespace

void AddGlmKernels(KernelTable& kernels) {
  kernels["glm.working"].run = GlmWorking;
  kernels["glm.saturated"].run = GlmSaturated;
}

}  // namespace insitu
