#include "server/procedures/summaries/order_statistics.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "common/ops/op_def.h"

namespace insitu::procedures {
namespace {

constexpr double kLeftOut = std::numeric_limits<double>::quiet_NaN();

// [rows, 1 + groups]: the values, and then those of each group among NaNs.
Lazy SpreadByGroup(Lazy values, const Categories& groups) {
  std::vector<double> codes(groups.count);
  std::iota(codes.begin(), codes.end(), 0.0);
  const Lazy is_member = Call(
      "equal",
      {AsColumn(groups.codes), Literal(values, Tensor::Vector<double>(codes))});
  const Lazy spread =
      Call("where", {is_member, values, WeakScalar(values, kLeftOut)});
  return Call("concatenate", {values, spread}, {{"axis", int64_t{1}}});
}

}  // namespace

bool OrderStatistics::IsAllowed(std::string_view permission, const char* what) {
  const Strings sites = call_.input().SitesWithout(permission);
  if (sites.empty()) return true;
  description_.omitted.push_back(
      {"", what,
       absl::StrCat("they need the permission `", permission, "` at ",
                    absl::StrJoin(sites, ", "))});
  return false;
}

absl::Status OrderStatistics::Declare(Lazy table, const Categories& groups) {
  std::vector<Lazy> matrices;
  for (DescribedColumn& column : description_.columns) {
    if (column.kind != DescribedColumn::Kind::kNumbers) continue;
    columns_.push_back(&column);
    const Lazy values = AsColumn(ColumnOf(table, column.column.name));
    matrices.push_back(description_.has_groups ? SpreadByGroup(values, groups)
                                               : values);
  }
  if (matrices.empty()) return absl::OkStatus();
  if (description_.has_groups) width_ += groups.count;
  if (IsAllowed(kQuantilesPermission, "quartiles")) {
    ASSIGN_OR_RETURN(quartiles_,
                     QuantileSearch::Declare(call_, matrices, width_,
                                             {0.25, 0.5, 0.75}, "linear"));
  }
  if (!IsAllowed(kExtremesPermission, "extremes")) return absl::OkStatus();
  if (call_.input().secure_aggregation) {
    description_.omitted.push_back(
        {"", "extremes", "secure aggregation cannot pool them"});
    return absl::OkStatus();
  }
  const Lazy all = Call("concatenate", matrices, {{"axis", int64_t{1}}});
  extremes_ =
      call_.Declare("extremes", {Call("nanmin", {all}, {{"axis", Ints{0}}}),
                                 Call("nanmax", {all}, {{"axis", Ints{0}}})});
  return absl::OkStatus();
}

std::vector<bool> OrderStatistics::ChooseGroups() {
  // Five numbers would tell nearly all about a handful of rows.
  int64_t fewest = 1;
  for (const SitePolicy& policy : call_.input().sites) {
    if (!policy.is_public) fewest = std::max(fewest, policy.min_rows);
  }
  std::vector<bool> wanted;
  for (DescribedColumn* column : columns_) {
    column->order_statistics.assign(
        width_, {kLeftOut, kLeftOut, kLeftOut, kLeftOut, kLeftOut});
    bool has_small_group = false;
    for (int64_t i = 0; i < width_; ++i) {
      const RowRange rows =
          column->tallies.empty() ? RowRange() : column->tallies[i].counts[0];
      wanted.push_back(rows.low >= fewest);
      has_small_group |= rows.high > 0 && rows.low < fewest;
    }
    if (!has_small_group) continue;
    description_.omitted.push_back(
        {column->column.name, "quartiles and extremes",
         absl::StrCat("a group may have fewer than ", fewest,
                      " values (min_rows)")});
  }
  return wanted;
}

FiveNumbers& OrderStatistics::At(size_t position) {
  return columns_[position / width_]->order_statistics[position % width_];
}

absl::Status OrderStatistics::Run() {
  if (!quartiles_ && !extremes_) return absl::OkStatus();
  const std::vector<bool> wanted = ChooseGroups();
  if (std::ranges::count(wanted, true) == 0) return absl::OkStatus();
  if (extremes_) {
    ASSIGN_OR_RETURN(const StepResult result, call_.Run(*extremes_));
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (!wanted[i]) continue;
      At(i).front() = result.tensor(0).data<double>()[i];
      At(i).back() = result.tensor(1).data<double>()[i];
    }
  }
  if (!quartiles_) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<ColumnQuantiles> found,
                   quartiles_->Run(call_, wanted));
  for (size_t i = 0; i < wanted.size(); ++i) {
    std::ranges::copy(found[i].values, At(i).begin() + 1);
  }
  return absl::OkStatus();
}

}  // namespace insitu::procedures
