#include "server/procedures/summaries/tallies.h"

#include <algorithm>

#include "common/base/errors.h"
#include "common/ops/categories.h"
#include "server/procedures/summaries/numeric_input.h"

namespace insitu::procedures {
namespace {

// A tally's outputs. One of categories has only the first two.
enum TallyOutput : uint8_t {
  kCountLow,
  kCountHigh,
  kIsPartial,
  kReleasedRows,
  kMeans,
  kSquaredDeviations,
};

Lazy AsFloat64(Lazy x) {
  return Call("astype", {x}, {{"dtype", DType::kFloat64}});
}

Lazy ReplaceNan(Lazy x, Lazy replacement) {
  return Call("where", {Call("isnan", {x}), replacement, x});
}

Lazy CellsOf(const Categories& groups, const Categories& of) {
  return groups.codes * static_cast<double>(of.count) + of.codes;
}

GroupMoments MomentsOfCell(const StepResult& result, int first, int64_t cell) {
  auto number = [&](int output) {
    return result.tensor(first + output).data<double>()[cell];
  };
  return {number(kReleasedRows), number(kMeans), number(kSquaredDeviations),
          result.tensor(first + kIsPartial).data<bool>()[cell]};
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
  if (other.count == 0) return;
  const double gap = other.mean - mean;
  const double share = other.count / (count + other.count);
  squares += other.squares + gap * count * share * gap;
  mean += gap * share;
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
    return Categories{ReplaceNan(codes, missing), other + 2, other};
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
  const std::vector<Lazy> counts =
      CallWithOutputs(3, "cells.count", {CellsOf(groups, of)},
                      {{"cells", groups.count * of.count}});
  return {groups, of, {counts[0], counts[1]}};
}

Tally Tally::OfNumbers(const Categories& groups, Lazy values) {
  const Categories presence = {AsFloat64(Call("isnan", {values})), 2};
  const std::vector<Lazy> all = CallWithOutputs(
      6, "cells.moments", {CellsOf(groups, presence), AsColumn(values)},
      {{"cells", groups.count * presence.count}});
  return {groups, presence, {all[3], all[4], all[5], all[0], all[1], all[2]}};
}

std::vector<GroupTally> Tally::Read(const StepResult& result, int first) const {
  std::vector<GroupTally> tallies(groups_.count + 1,
                                  {std::vector<RowRange>(of_.count)});
  const auto* low = result.tensor(first + kCountLow).data<int64_t>();
  const auto* high = result.tensor(first + kCountHigh).data<int64_t>();
  for (int64_t group = 0; group < groups_.count; ++group) {
    if (group == groups_.unused) continue;
    GroupTally& own = tallies[group + 1];
    const int64_t cell = group * of_.count;
    for (int64_t i = 0; i < of_.count; ++i) {
      if (i == of_.unused) continue;
      own.counts[i] = {low[cell + i], high[cell + i]};
      tallies[0].counts[i].Add(own.counts[i]);
    }
    if (outputs_.size() <= kIsPartial) continue;
    own.moments = MomentsOfCell(result, first, cell);
    tallies[0].moments.Add(own.moments);
  }
  return tallies;
}

}  // namespace insitu::procedures
