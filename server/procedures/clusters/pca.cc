// Principal components: the eigenvectors of the pooled covariance matrix.
#include <algorithm>
#include <cmath>

#include "common/base/errors.h"
#include "server/procedures/clusters/clusters.h"
#include "server/procedures/summaries/covariance.h"

namespace insitu::procedures {
namespace {

// The columns of `vectors` from the last on, as rows. As in scikit-learn, each
// one's largest element is positive.
Matrix LeadingComponents(const Matrix& vectors, int64_t count) {
  Matrix components(count, vectors.rows());
  for (int64_t i = 0; i < count; ++i) {
    const Vector vector = vectors.col(vectors.cols() - 1 - i);
    const double largest = *std::ranges::max_element(
        Elements(vector), {}, [](double x) { return std::abs(x); });
    components.row(i) = vector * (largest < 0 ? -1.0 : 1.0);
  }
  return components;
}

}  // namespace

absl::StatusOr<Results> RunPca(ProcedureCall& call) {
  ASSIGN_OR_RETURN(const bool standardize,
                   call.options()["standardize"].Flag(false));
  ASSIGN_OR_RETURN(const NumericInput input,
                   ReadNumericInput(call, kMaxScatterColumns));
  const int64_t width = input.width();
  const Option wanted = call.options()["n_components"];
  ASSIGN_OR_RETURN(int64_t count, wanted.Integer(1, width, width));
  const Step scatter_step = DeclareScatter(call, input);
  // It runs in the coordinator, on LAPACK.
  const Step eigen_step = call.Declare(
      "eigenvectors",
      CallWithOutputs(
          2, "linalg.eigh",
          {input.matrix.recording->Parameter("covariance", {width, width})}),
      StepRows::kAuxiliary);
  call.ExpectRuns(2);

  ASSIGN_OR_RETURN(const Scatter scatter,
                   RunScatter(call, scatter_step, input.names));
  const auto rows = static_cast<double>(scatter.rows);
  if (wanted.given()) {
    RETURN_IF_ERROR(CheckCompleteRows(rows, count));
  }
  count = std::min(count, scatter.rows);
  const Vector scales =
      ScalesOf(scatter.products.diagonal() / rows, standardize);
  Matrix covariance = scatter.products / (rows - 1);
  for (int64_t i = 0; i < width; ++i) {
    covariance.row(i) /= scales[i];
    covariance.col(i) /= scales[i];
  }
  if (covariance.trace() <= 0) return DataError("every column is constant");
  ASSIGN_OR_RETURN(
      const StepResult eigen,
      call.Run(eigen_step, {{"covariance", MatrixTensor(covariance)}}));

  Strings labels;
  Vector variances(count);
  for (int64_t i = 0; i < count; ++i) {
    labels.push_back(absl::StrCat("PC", i + 1));
    variances[i] = std::max(eigen.tensor(0).data<double>()[width - 1 - i], 0.0);
  }
  const Vector ratios = variances / covariance.trace();
  const Vector singular_values = (variances * (rows - 1)).cwiseSqrt();
  return Results{
      MatrixTable("components",
                  LeadingComponents(ToMatrix(eigen.tensor(1)), count), labels,
                  input.names),
      ResultTable("variance")
          .Texts("", labels)
          .Numbers("explained_variance", Elements(variances))
          .Numbers("explained_variance_ratio", Elements(ratios))
          .Numbers("singular_value", Elements(singular_values)),
      ColumnsTable(input.names, scatter.mean, scales),
      ResultTable("summary").Integers("rows", {scatter.rows})};
}

}  // namespace insitu::procedures
