#include "server/procedures/inference.h"

#include <boost/math/distributions/chi_squared.hpp>
#include <boost/math/distributions/normal.hpp>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <vector>

namespace insitu::procedures {
namespace {

namespace math = boost::math;
using math::policies::ignore_error;

// NaN or infinity, in place of exceptions.
using Quiet =
    math::policies::policy<math::policies::domain_error<ignore_error>,
                           math::policies::pole_error<ignore_error>,
                           math::policies::overflow_error<ignore_error>,
                           math::policies::rounding_error<ignore_error>,
                           math::policies::evaluation_error<ignore_error>,
                           math::policies::promote_double<false>>;
using Normal = math::normal_distribution<double, Quiet>;
using Student = math::students_t_distribution<double, Quiet>;

double UpperTail(double statistic, std::optional<double> degrees) {
  return degrees ? cdf(complement(Student(*degrees), statistic))
                 : cdf(complement(Normal(), statistic));
}

}  // namespace

double NormalQuantile(double probability) {
  return quantile(Normal(), probability);
}

double ChiSquaredTail(double statistic, double degrees) {
  return cdf(complement(math::chi_squared_distribution<double, Quiet>(degrees),
                        statistic));
}

ResultTable CoefficientTable(const Strings& terms,
                             absl::Span<const double> estimates,
                             absl::Span<const double> std_errors, double alpha,
                             std::optional<double> degrees) {
  const double critical =
      degrees ? quantile(complement(Student(*degrees), alpha / 2))
              : -NormalQuantile(alpha / 2);
  std::vector<double> statistics;
  std::vector<double> p_values;
  std::vector<double> lows;
  std::vector<double> highs;
  for (size_t i = 0; i < terms.size(); ++i) {
    statistics.push_back(estimates[i] / std_errors[i]);
    p_values.push_back(2 * UpperTail(std::abs(statistics.back()), degrees));
    lows.push_back(estimates[i] - critical * std_errors[i]);
    highs.push_back(estimates[i] + critical * std_errors[i]);
  }
  ResultTable table("coefficients");
  table.Texts("term", terms)
      .Numbers("estimate", estimates)
      .Numbers("std_error", std_errors)
      .Numbers("statistic", statistics)
      .Numbers("p_value", p_values)
      .Numbers("low", lows)
      .Numbers("high", highs);
  return table;
}

}  // namespace insitu::procedures
