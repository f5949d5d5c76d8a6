// Fits a logistic regression to the rows of all sites by Newton's method. Each
// step is one round trip, in which only a gradient and a Hessian leave a site.
//
//   logistic_regression 127.0.0.1:7000 visits event age bmi
//
// For TLS, INSITU_IDENTITY names the analyst's identity folder.
#include <cstdio>
#include <iostream>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "insitu/insitu.h"

namespace {

using insitu::Array;

constexpr int kMaxSteps = 25;
constexpr double kTolerance = 1e-10;

absl::Status Fit(const std::string& address, const std::string& dataset,
                 const std::string& outcome, insitu::Strings terms) {
  ABSL_ASSIGN_OR_RETURN(const insitu::Session session,
                        insitu::Session::Connect(address));
  const insitu::Table rows =
      insitu::Table(dataset).DropNa({outcome}).DropNa(terms).Assign("Intercept",
                                                                    1.0);
  terms.insert(terms.begin(), "Intercept");
  const Array x = rows.Select(terms).ToArray();
  const Array y = rows.Column(outcome);

  std::vector<double> weights(terms.size(), 0.0);
  for (int number = 1; number <= kMaxSteps; ++number) {
    // Declared, so that one approval at a site covers every step.
    const Array w = insitu::Parameter("weights", weights);
    const Array p = 1 / (1 + Exp(-MatMul(x, w)));
    const Array gradient = MatMul(x.Transpose(), y - p);
    const Array hessian = MatMul(x.Transpose() * (p * (1 - p)), x);
    const Array step = Solve(hessian, gradient);
    const Array errors = Sqrt(insitu::Call("diag", {Inverse(hessian)}));

    insitu::RunReport report;
    ABSL_ASSIGN_OR_RETURN(
        const std::vector<insitu::Tensor> results,
        session.ComputeAll({step + w, Abs(step).Max(), errors},
                           {.timeout = absl::Minutes(1), .report = &report}));
    ABSL_ASSIGN_OR_RETURN(weights, results[0].ToVector<double>());
    ABSL_ASSIGN_OR_RETURN(const double change, results[1].Item<double>());
    if (!(change < kTolerance)) continue;

    ABSL_ASSIGN_OR_RETURN(const std::vector<double> standard_errors,
                          results[2].ToVector<double>());
    std::printf("%d steps of %d round trip over %zu sites\n", number,
                report.rounds, report.sites.size());
    std::printf("%-12s %16s %16s\n", "term", "coefficient", "standard error");
    for (size_t i = 0; i < terms.size(); ++i) {
      std::printf("%-12s %16.12f %16.12f\n", terms[i].c_str(), weights[i],
                  standard_errors[i]);
    }
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError("the fit did not converge");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 5) {
    std::cerr << "usage: " << argv[0]
              << " COORDINATOR DATASET OUTCOME PREDICTOR...\n";
    return 2;
  }
  const absl::Status status =
      Fit(argv[1], argv[2], argv[3], {argv + 4, argv + argc});
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
