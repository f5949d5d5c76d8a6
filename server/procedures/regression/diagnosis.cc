#include "server/procedures/regression/diagnosis.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "common/base/errors.h"

namespace insitu::procedures::regression {
namespace {

// The columns whose part is at least `share` of the largest, in their order.
std::string NamesOfLargest(const Strings& names, const Vector& parts,
                           double share) {
  constexpr size_t kMostNames = 8;
  const Vector sizes = parts.cwiseAbs();
  const double least = share * sizes.maxCoeff();
  std::vector<Eigen::Index> chosen;
  for (Eigen::Index j = 0; j < sizes.size(); ++j) {
    if (sizes[j] >= least) chosen.push_back(j);
  }
  const size_t count = chosen.size();
  std::ranges::stable_sort(chosen, {},
                           [&](Eigen::Index j) { return -sizes[j]; });
  chosen.resize(std::min(count, kMostNames));
  std::ranges::sort(chosen);
  Strings quoted;
  for (const Eigen::Index j : chosen) quoted.push_back("`" + names[j] + "`");
  if (count > kMostNames) {
    quoted.push_back(absl::StrCat(count - kMostNames, " more"));
  }
  return absl::StrJoin(quoted, ", ");
}

}  // namespace

absl::Status CollinearityError(const Model& model, const Triangle& triangle) {
  const Strings& names = model.design.names;
  const Eigen::Index column = triangle.dependent();
  const double length = triangle.lengths()[column];
  if (length == 0) {
    return DataError("collinearity: `", names[column],
                     "` is 0 in every row. Drop the term, or the level.");
  }
  if (!std::isfinite(length) || column == 0) {
    return DataError("`", names[column], "` is too large; rescale it");
  }
  const bool is_qr = triangle.method() == Method::kQr;
  return DataError(
      "collinearity: `", names[column], "` is a linear combination of ",
      NamesOfLargest(names, triangle.dependence(), is_qr ? 1e-9 : 1e-5),
      is_qr ? ". Drop one of them, or set `ridge`."
            : ", or too nearly so for the Gram matrix, which secure "
              "aggregation uses in place of QR. Drop or centre one of them, or "
              "set `ridge`.");
}

absl::Status SeparationError(const Model& model, const Triangle& start,
                             const Vector& step, bool is_complete) {
  const Vector spreads =
      model.design.has_intercept ? start.LengthsAcrossFirst() : start.lengths();
  // Once every row is fitted, columns that play no part drift a little too.
  const double share = is_complete ? 0.25 : 1e-3;
  return DataError(
      "separation: `", model.response, "` is predicted perfectly in ",
      is_complete ? "all" : "some", " rows by ",
      NamesOfLargest(model.design.names, step.cwiseProduct(spreads), share),
      ", so the estimates have no finite value. Merge levels, drop the term, "
      "or set `ridge`.");
}

}  // namespace insitu::procedures::regression
