#include "server/procedures/summaries/tallies.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/base/errors.h"
#include "common/ops/categories.h"
#include "server/procedures/summaries/covariance.h"
#include "server/procedures/summaries/numeric_input.h"

namespace insitu::procedures {
namespace {

// A tally's outputs. One of categories has only the first two.
enum TallyOutput : uint8_t {
  kCountLow,
  kCountHigh,
  kIsPartial,
  kIsUsable,
  kReleasedRows,
  kCentres,
  kDeviationSums,
  kDeviationsArePartial,
};

Lazy AsFloat64(Lazy x) {
  return Call("astype", {x}, {{"dtype", DType::kFloat64}});
}

Lazy ReplaceNan(Lazy x, Lazy replacement) {
  return Call("where", {Call("isnan", {x}), replacement, x});
}

Lazy MatrixColumn(Lazy matrix, int64_t position) {
  return Call("take", {matrix, Literal(matrix, Tensor::Scalar(position))},
              {{"axis", int64_t{1}}});
}

Lazy CellsOf(const Categories& groups, const Categories& of) {
  return groups.codes * static_cast<double>(of.count) + of.codes;
}

// Gives the sums, count_low, count_high and partial.
std::vector<Lazy> SumByCell(Lazy cells, int64_t count,
                            const std::vector<Lazy>& columns) {
  return CallWithOutputs(4, "cells.sum", {cells, Call("column_stack", columns)},
                         {{"cells", count}});
}

GroupMoments MomentsOfCell(const StepResult& result, int first, int64_t cell) {
  auto flag = [&](int output) {
    return result.tensor(first + output).data<bool>()[cell];
  };
  GroupMoments moments = {
      .count = result.tensor(first + kReleasedRows).data<double>()[cell],
      .is_partial = flag(kIsPartial)};
  moments.is_withheld =
      !flag(kIsUsable) || (flag(kDeviationsArePartial) && !flag(kIsPartial));
  if (moments.is_withheld || moments.count == 0) return moments;
  const double* sums =
      result.tensor(first + kDeviationSums).data<double>() + 2 * cell;
  moments.mean = result.tensor(first + kCentres).data<double>()[cell];
  if (std::isfinite(moments.mean)) {
    moments.mean += sums[0] / moments.count;
    moments.squares = SquaresAboutMean(moments.count, sums[0], sums[1]);
  } else {
    moments.squares = std::numeric_limits<double>::quiet_NaN();
  }
  return moments;
}

}  // namespace

void RowRange::Add(const RowRange& other) {
  // A combiner passes no count beyond 2^53, and this keeps their sum in range.
  constexpr int64_t kMost = int64_t{1} << 60;
  low = std::min(low + other.low, kMost);
  high = std::min(high + other.high, kMost);
}

// The formula of Chan, Golub and LeVeque.
void GroupMoments::Add(const GroupMoments& other) {
  is_partial |= other.is_partial;
  is_withheld |= other.is_withheld;
  if (other.count == 0) return;
  const double gap = other.mean - mean;
  const double share = other.count / (count + other.count);
  squares += other.squares + gap * count * share * gap;
  mean = std::isfinite(gap) ? mean + gap * share : mean + other.mean;
  count += other.count;
}

Categories OneCategory(Lazy table) {
  // A constant column, in a table of its own.
  const Lazy bare = Call("table.select", {table}, {{"columns", Strings{}}});
  const Lazy zero = Literal(table, Tensor::Scalar(0.0));
  return {ColumnOf(WithColumn(bare, "group", zero), "group")};
}

absl::StatusOr<Categories> CategoriesOf(Lazy table, const InputColumn& column,
                                        const Strings& levels, bool is_closed) {
  const int64_t other = std::ssize(levels);
  const Lazy missing = WeakScalar(table, static_cast<double>(other + 1));
  if (is_closed) {
    const Lazy codes = Call("table.codes", {table},
                            {{"name", column.name}, {"levels", levels}});
    return Categories{ReplaceNan(codes, missing), other + 2};
  }
  const Lazy values = ColumnOf(table, column.name);
  ASSIGN_OR_RETURN(const Tensor keys,
                   LevelValues(levels, column.kind == ColumnKind::kString));
  const Lazy codes = Call("cells.find", {values, Literal(table, keys)});
  return Categories{ReplaceNan(codes, missing - AsFloat64(IsPresent(values))),
                    other + 2};
}

Categories PresenceOf(Lazy table, const std::string& column) {
  return {AsFloat64(Call("isnan", {ColumnOf(table, column)})), 2};
}

Tally Tally::OfCategories(const Categories& groups, const Categories& of) {
  Tally tally;
  tally.groups_ = groups.count;
  tally.categories_ = of.count;
  tally.outputs_ = CallWithOutputs(3, "cells.count", {CellsOf(groups, of)},
                                   {{"cells", groups.count * of.count}});
  tally.outputs_.pop_back();
  return tally;
}

Tally Tally::OfNumbers(const Categories& groups, Lazy values) {
  const Lazy zero = WeakScalar(values, 0);
  const Lazy is_missing = AsFloat64(Call("isnan", {values}));
  const Lazy cells = CellsOf(groups, {is_missing, 2});
  const int64_t count = 2 * groups.count;
  const Lazy x = ReplaceNan(values, zero);
  const std::vector<Lazy> plain =
      SumByCell(cells, count,
                {1.0 - is_missing, AsFloat64(Call("not_equal", {x, zero})), x});
  const Lazy rows = MatrixColumn(plain[0], 0);
  // A site releases a cell's rows without their sum if few are non-zero. That
  // has not happened if all released rows are non-zero. Where it may have, the
  // deviations would give that sum away, so they are not asked for.
  const Lazy is_usable =
      Call("logical_or", {Call("logical_not", {plain[3]}),
                          Call("equal", {rows, MatrixColumn(plain[0], 1)})});
  // Just off the mean, so that a value that equals it still counts as support.
  const Lazy centres = Call(
      "where", {is_usable, MatrixColumn(plain[0], 2) / rows * (1 + 0x1p-44),
                WeakScalar(values, std::numeric_limits<double>::quiet_NaN())});
  const Lazy positions = Call("astype", {cells}, {{"dtype", DType::kInt64}});
  const Lazy deviations = ReplaceNan(
      values - Call("take", {centres, positions}, {{"axis", int64_t{0}}}),
      zero);
  const std::vector<Lazy> centred =
      SumByCell(cells, count, {deviations, deviations * deviations});
  Tally tally;
  tally.groups_ = groups.count;
  tally.categories_ = 2;
  tally.outputs_ = {plain[1], plain[2], plain[3],   is_usable,
                    rows,     centres,  centred[0], centred[3]};
  return tally;
}

std::vector<GroupTally> Tally::Read(const StepResult& result, int first) const {
  std::vector<GroupTally> tallies(groups_ + 1,
                                  {std::vector<RowRange>(categories_)});
  const auto* low = result.tensor(first + kCountLow).data<int64_t>();
  const auto* high = result.tensor(first + kCountHigh).data<int64_t>();
  for (int64_t group = 0; group < groups_; ++group) {
    GroupTally& own = tallies[group + 1];
    for (int64_t i = 0; i < categories_; ++i) {
      own.counts[i] = {*low++, *high++};
      tallies[0].counts[i].Add(own.counts[i]);
    }
    if (outputs_.size() <= kIsPartial) continue;
    own.moments = MomentsOfCell(result, first, group * categories_);
    tallies[0].moments.Add(own.moments);
  }
  return tallies;
}

}  // namespace insitu::procedures
