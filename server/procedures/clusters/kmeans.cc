// Lloyd's algorithm. An iteration is one stage, whose cells are the clusters.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "server/procedures/clusters/clusters.h"
#include "server/procedures/summaries/covariance.h"

namespace insitu::procedures {
namespace {

constexpr int64_t kMaxClusters = 1024;
constexpr int64_t kMaxClusterColumns = 2048;
// After each split, while the starting centres are being found.
constexpr int64_t kSettlingIterations = 4;

struct KMeansOptions {
  int64_t k = 0;
  std::optional<Matrix> init;
  int64_t starts = 1;
  int64_t seed = 0;
  int64_t max_iterations = 0;
  double tolerance = 0;
  bool standardize = false;
};

absl::StatusOr<Matrix> ReadCentres(const Option& option, int64_t k,
                                   int64_t width) {
  absl::Status wrong =
      option.Error(absl::StrCat("must be ", k, " centres, each a list of ",
                                width, " numbers under 1e150 in size"));
  const std::vector<Option> items = option.Items();
  if (std::ssize(items) != k) return wrong;
  Matrix centres(k, width);
  for (int64_t i = 0; i < k; ++i) {
    ASSIGN_OR_RETURN(const std::vector<double> centre, items[i].Numbers());
    if (std::ssize(centre) != width) return wrong;
    std::ranges::copy(centre, centres.row(i).data());
  }
  if (centres.cwiseAbs().maxCoeff() >= 1e150) return wrong;
  return centres;
}

absl::StatusOr<KMeansOptions> ReadKMeansOptions(const Option& given,
                                                int64_t width) {
  constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
  KMeansOptions options;
  ASSIGN_OR_RETURN(options.k, given["k"].Integer(1, kMaxClusters));
  ASSIGN_OR_RETURN(options.starts, given["n_init"].Integer(1, 100, 1));
  ASSIGN_OR_RETURN(options.seed, given["seed"].Integer(0, kMost, 0));
  ASSIGN_OR_RETURN(options.max_iterations,
                   given["max_iter"].Integer(1, 100'000, 300));
  ASSIGN_OR_RETURN(options.tolerance, given["tol"].Number(0, 1, 1e-4));
  ASSIGN_OR_RETURN(options.standardize, given["standardize"].Flag(false));
  if (!given["init"].given()) return options;
  if (options.starts > 1) return given["n_init"].Error("must be 1 with `init`");
  ASSIGN_OR_RETURN(options.init, ReadCentres(given["init"], options.k, width));
  return options;
}

// The rows nearest to each of some centres. Sums are of released rows.
struct Assignment {
  Matrix centres;
  Matrix sums;
  Vector rows;
  Vector inertia;
  Ints count_low;
  Ints count_high;
  std::vector<bool> partial;
};

struct Clustering {
  Assignment last;
  int64_t iterations = 0;
  bool converged = false;
  // Whether a site withheld a cell in any iteration.
  bool met_small_cells = false;
};

class KMeans {
 public:
  KMeans(ProcedureCall& call, NumericInput input, KMeansOptions options)
      : call_(call),
        input_(std::move(input)),
        options_(std::move(options)),
        random_(options_.seed) {}

  absl::StatusOr<Results> Run() {
    const Lazy x = input_.complete;
    const Attributes by_column = {{"axis", Ints{0}}};
    const Step moments =
        call_.Declare("moments", {CountRows(x), Call("mean", {x}, by_column),
                                  Call("var", {x}, by_column)});
    DeclareIteration();
    const int64_t seeding = options_.init ? 0 : options_.k;
    call_.ExpectRuns(
        static_cast<int>(1 + options_.starts * (seeding * kSettlingIterations +
                                                options_.max_iterations + 1)));
    RETURN_IF_ERROR(FindMoments(moments));
    std::optional<Clustering> best;
    for (int64_t start = 0; start < options_.starts; ++start) {
      ASSIGN_OR_RETURN(Matrix centres,
                       options_.init ? *options_.init : GrowCentres());
      ASSIGN_OR_RETURN(Clustering found, Converge(std::move(centres)));
      if (!best || found.last.inertia.sum() < best->last.inertia.sum()) {
        best = std::move(found);
      }
    }
    WarnOf(*best);
    return TablesFor(*best);
  }

 private:
  void DeclareIteration() {
    // A row with a missing cell gets no cluster, which saves a filter's copy.
    const Lazy x = input_.matrix;
    Recording& recording = *x.recording;
    const Lazy scaled =
        options_.standardize
            ? x * recording.Parameter("weights", {input_.width()})
            : x;
    const std::vector<Lazy> nearest = CallWithOutputs(
        2, "clusters.nearest",
        {scaled, recording.Parameter("centres", {options_.k, input_.width()})});
    auto sum_by_cluster = [&](Lazy values) {
      return CallWithOutputs(4, "cells.sum", {nearest[0], values},
                             {{"cells", options_.k}});
    };
    // Ones add up to the rows that sites released, which the counts do not say.
    const Lazy ones = Call("full_like", {nearest[1], WeakScalar(x, 1)});
    std::vector<Lazy> outputs = sum_by_cluster(x);
    const std::vector<Lazy> spread =
        sum_by_cluster(Call("column_stack", {ones, nearest[1]}));
    outputs.insert(outputs.end(), {spread[0], spread[3]});
    iteration_ = call_.Declare("iteration", outputs, StepRows::kAuxiliary);
  }

  absl::Status FindMoments(Step step) {
    ASSIGN_OR_RETURN(const StepResult result, call_.Run(step));
    RETURN_IF_ERROR(CheckCompleteRows(result.Number(0), options_.k));
    rows_ = *result.tensor(0).data<int64_t>();
    mean_ = ToVector(result.tensor(1));
    const Vector variances = ToVector(result.tensor(2));
    RETURN_IF_ERROR(
        CheckFiniteColumns(variances + mean_.cwiseAbs2(), input_.names));
    scales_ = ScalesOf(variances, options_.standardize);
    weights_ = scales_.cwiseInverse();
    deviations_ = variances.cwiseSqrt();
    // As in scikit-learn.
    least_shift_ = options_.tolerance *
                   deviations_.cwiseProduct(weights_).cwiseAbs2().mean();
    return absl::OkStatus();
  }

  Matrix Scaled(Matrix points) const {
    for (int64_t i = 0; i < input_.width(); ++i) points.col(i) *= weights_[i];
    return points;
  }

  // There may be fewer than k centres.
  absl::StatusOr<Assignment> Assign(const Matrix& centres) {
    const int64_t count = centres.rows();
    Matrix padded = Matrix::Constant(options_.k, input_.width(),
                                     std::numeric_limits<double>::quiet_NaN());
    padded.topRows(count) = Scaled(centres);
    ASSIGN_OR_RETURN(
        const StepResult result,
        call_.Run(iteration_, {{"centres", MatrixTensor(padded)},
                               {"weights", VectorTensor(weights_)}}));
    const Matrix spread = ToMatrix(result.tensor(4)).topRows(count);
    Assignment assignment = {centres, ToMatrix(result.tensor(0)), spread.col(0),
                             spread.col(1)};
    double fewest = 0;
    double most = 0;
    for (int64_t i = 0; i < count; ++i) {
      assignment.count_low.push_back(result.tensor(1).data<int64_t>()[i]);
      assignment.count_high.push_back(result.tensor(2).data<int64_t>()[i]);
      assignment.partial.push_back(result.tensor(3).data<bool>()[i] ||
                                   result.tensor(5).data<bool>()[i]);
      fewest += static_cast<double>(assignment.count_low[i]);
      most += static_cast<double>(assignment.count_high[i]);
    }
    if (fewest > static_cast<double>(rows_) ||
        most < static_cast<double>(rows_) ||
        !std::isfinite(assignment.sums.sum() + spread.sum())) {
      return DataError(
          "some rows have no finite distance to a centre; scale the columns");
    }
    return assignment;
  }

  // A cluster without released rows stays where it is.
  static Matrix MeansOf(const Assignment& assignment) {
    Matrix means = assignment.centres;
    for (Eigen::Index i = 0; i < means.rows(); ++i) {
      if (assignment.rows[i] < 1) continue;
      means.row(i) = assignment.sums.row(i) / assignment.rows[i];
    }
    return means;
  }

  absl::StatusOr<Clustering> Iterate(Matrix& centres, int64_t most) {
    Clustering found;
    while (!found.converged && found.iterations < most) {
      ASSIGN_OR_RETURN(found.last, Assign(centres));
      centres = MeansOf(found.last);
      ++found.iterations;
      found.met_small_cells |= std::ranges::count(found.last.partial, true) > 0;
      found.converged =
          Scaled(centres - found.last.centres).squaredNorm() <= least_shift_;
    }
    return found;
  }

  absl::StatusOr<Clustering> Converge(Matrix centres) {
    ASSIGN_OR_RETURN(Clustering found,
                     Iterate(centres, options_.max_iterations));
    if (centres == found.last.centres) return found;
    // The sizes and the inertia must be those of the final centres, which lack
    // what was withheld one iteration earlier.
    const std::vector<bool> was_partial = found.last.partial;
    ASSIGN_OR_RETURN(found.last, Assign(centres));
    for (size_t i = 0; i < was_partial.size(); ++i) {
      if (was_partial[i]) found.last.partial[i] = true;
    }
    return found;
  }

  // No row can serve as a centre. So, after Linde, Buzo and Gray, this starts
  // from the mean and splits the clusters of the most inertia until there are
  // k.
  absl::StatusOr<Matrix> GrowCentres() {
    Matrix centres = mean_.transpose();
    Vector inertia = Vector::Ones(1);
    while (centres.rows() < options_.k) {
      const int64_t count = centres.rows();
      const int64_t splits = std::min(1 + count / 16, options_.k - count);
      Ints order(count);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, std::greater(),
                               [&](int64_t i) { return inertia[i]; });
      Matrix more(count + splits, input_.width());
      more.topRows(count) = centres;
      for (int64_t i = 0; i < splits; ++i) {
        const Vector nudge = RandomNudge();
        more.row(count + i) = more.row(order[i]) + nudge.transpose();
        more.row(order[i]) -= nudge.transpose();
      }
      centres = std::move(more);
      // Not left to Iterate, which could take this short step for convergence.
      ASSIGN_OR_RETURN(const Assignment halves, Assign(centres));
      centres = MeansOf(halves);
      if (centres.rows() == options_.k) break;
      ASSIGN_OR_RETURN(const Clustering settled,
                       Iterate(centres, kSettlingIterations - 1));
      inertia = settled.last.inertia;
    }
    return centres;
  }

  Vector RandomNudge() {
    constexpr double kSize = 1e-3;
    Vector nudge = deviations_;
    // Unlike the standard's distributions, this is the same in every library.
    for (double& each : nudge) {
      each *= kSize * (static_cast<double>(random_() >> 11) * 0x1p-52 - 1);
    }
    return nudge;
  }

  void WarnOf(const Clustering& found) {
    if (!found.converged) {
      call_.Warn(absl::StrCat("k-means has not converged in ", found.iterations,
                              " iteration(s); raise `max_iter`."));
    }
    Ints partial;
    Ints empty;
    for (int64_t i = 0; i < options_.k; ++i) {
      if (found.last.partial[i]) partial.push_back(i);
      if (found.last.rows[i] < 1) empty.push_back(i);
    }
    if (!partial.empty()) {
      call_.Warn(absl::StrCat(
          "Sites withheld small cells (min_cell) of cluster(s) ",
          absl::StrJoin(partial, ", "),
          ". Their centres and inertia lack that part, and so differ from "
          "those of the pooled rows."));
    } else if (options_.init && found.met_small_cells) {
      call_.Warn(
          "Sites withheld small cells (min_cell) in earlier iterations, so the "
          "pooled rows might lead from `init` to other clusters.");
    }
    if (!empty.empty()) {
      call_.Warn(absl::StrCat("No released row is in cluster(s) ",
                              absl::StrJoin(empty, ", "),
                              ". Try a smaller `k`, or another start."));
    }
  }

  Results TablesFor(const Clustering& found) const {
    const Assignment& last = found.last;
    Strings labels;
    for (int64_t i = 0; i < options_.k; ++i) labels.push_back(absl::StrCat(i));
    return {MatrixTable("centers", last.centres, labels, input_.names),
            ResultTable("clusters")
                .Texts("", labels)
                .Integers("count_low", last.count_low)
                .Integers("count_high", last.count_high)
                .Numbers("inertia", Elements(last.inertia))
                .Flags("partial", last.partial),
            ColumnsTable(input_.names, mean_, scales_),
            ResultTable("summary")
                .Integers("rows", {rows_})
                .Numbers("inertia", {last.inertia.sum()})
                .Integers("iterations", {found.iterations})
                .Flags("converged", {found.converged})};
  }

  ProcedureCall& call_;
  const NumericInput input_;
  const KMeansOptions options_;
  std::mt19937_64 random_;
  Step iteration_;
  int64_t rows_ = 0;
  Vector mean_;
  Vector deviations_;
  Vector scales_;
  Vector weights_;  // 1 / scales_
  // The centres have converged once their squared moves add up to no more.
  double least_shift_ = 0;
};

}  // namespace

absl::StatusOr<Results> RunKMeans(ProcedureCall& call) {
  ASSIGN_OR_RETURN(NumericInput input,
                   ReadNumericInput(call, kMaxClusterColumns));
  ASSIGN_OR_RETURN(KMeansOptions options,
                   ReadKMeansOptions(call.options(), input.width()));
  return KMeans(call, std::move(input), std::move(options)).Run();
}

}  // namespace insitu::procedures
