// Kaplan-Meier curves from the sites' counts on a grid of times.
#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "common/ops/cells.h"
#include "common/ops/op_def.h"
#include "server/procedures/design/levels.h"
#include "server/procedures/inference.h"
#include "server/procedures/survival/product_limit.h"
#include "server/procedures/survival/survival.h"

namespace insitu::procedures {
namespace {

constexpr size_t kMaxGridTimes = 20'000;
constexpr double kNotKnown = std::numeric_limits<double>::quiet_NaN();

absl::StatusOr<std::vector<double>> ReadGrid(const Option& option) {
  ASSIGN_OR_RETURN(std::vector<double> grid, option.Numbers());
  if (grid.empty() || grid.size() > kMaxGridTimes) {
    return option.Error(absl::StrCat("must list from 1 to ", kMaxGridTimes,
                                     " times, on which the sites count"));
  }
  if (grid.front() < 0 || !std::isfinite(grid.back()) ||
      std::ranges::adjacent_find(grid, std::greater_equal()) != grid.end()) {
    return option.Error("must be finite times from 0 up, each after the last");
  }
  return grid;
}

absl::Status WithGridRemedy(const absl::Status& error) {
  const ErrorDetail detail = DetailOf(error);
  if (detail.rule != kCellsRule) return error;
  return WithDetail(
      absl::Status(error.code(),
                   absl::StrCat(error.message(),
                                "\nUse a coarser `grid` or fewer groups, or "
                                "ask every site to add `",
                                kEventTimesPermission, "` to `allow`.")),
      detail);
}

struct GridCounts {
  std::vector<CountBounds> cells;
  // Not asked for where it would tell what the withheld cells hold.
  double input_rows = kNotKnown;
};

absl::StatusOr<GridCounts> CountOnGrid(ProcedureCall& call, Lazy cell,
                                       int64_t cells) {
  const Attributes attributes = {{"cells", cells}};
  const Strings withholding = call.input().SitesWithout(kEventTimesPermission);
  GridCounts counts;
  if (withholding.empty()) {
    const Step step =
        call.Declare("counts", {Call("survival.count", {cell}, attributes)});
    const Step rows =
        call.Declare("rows", {Call("table.count", {call.input().value})},
                     StepRows::kAuxiliary);
    call.ExpectRuns(2);
    ASSIGN_OR_RETURN(const StepResult exact, call.Run(step));
    for (const double count : exact.tensor(0).elements<double>()) {
      counts.cells.push_back(
          {static_cast<int64_t>(count), static_cast<int64_t>(count)});
    }
    ASSIGN_OR_RETURN(const StepResult total, call.Run(rows));
    counts.input_rows = total.Number(0);
    return counts;
  }
  const Step step = call.Declare(
      "counts", CallWithOutputs(3, "cells.count", {cell}, attributes));
  call.ExpectRuns(1);
  const absl::StatusOr<StepResult> bounds = call.Run(step);
  RETURN_IF_ERROR(WithGridRemedy(bounds.status()));
  for (int64_t i = 0; i < cells; ++i) {
    counts.cells.push_back({bounds->tensor(0).data<int64_t>()[i],
                            bounds->tensor(1).data<int64_t>()[i]});
  }
  if (std::ranges::all_of(counts.cells, &CountBounds::exact)) return counts;
  call.Warn(
      absl::StrCat("Sites withheld small counts (min_cell). Where a curve is "
                   "`partial` it is "
                   "known only within bounds, and the sites' rows leave out "
                   "those withheld. A "
                   "coarser grid narrows the bounds, and the permission `",
                   kEventTimesPermission, "` at ",
                   absl::StrJoin(withholding, ", "), " closes them."));
  return counts;
}

// Sums of the counts must not overflow, whatever the sites sent.
absl::Status CheckGridCounts(absl::Span<const CountBounds> cells) {
  double low = 0;
  double high = 0;
  for (const CountBounds& cell : cells) {
    low += static_cast<double>(cell.low);
    high += static_cast<double>(cell.high);
  }
  if (high > 0x1p53) return absl::InternalError("the counts are too large");
  if (low > 0) return absl::OkStatus();
  return DataError("no row has a time, an event and any group");
}

double IfEqual(double low, double high) {
  return low == high ? low : kNotKnown;
}

// Adds a column with a figure of each item.
template <typename Item, typename Get>
void AddFigures(ResultTable& table, std::string name,
                const std::vector<Item>& items, Get get) {
  std::vector<double> figures;
  figures.reserve(items.size());
  for (const Item& item : items) figures.push_back(std::invoke(get, item));
  table.Numbers(std::move(name), figures);
}

template <typename Item>
void AddBounds(ResultTable& table, const std::string& name,
               const std::vector<Item>& items, CountBounds Item::* count) {
  std::vector<int64_t> lows;
  std::vector<int64_t> highs;
  for (const Item& item : items) {
    lows.push_back((item.*count).low);
    highs.push_back((item.*count).high);
  }
  table.Integers(name + "_min", lows).Integers(name + "_max", highs);
}

// `points` has each group's curve in turn.
ResultTable CurveTable(const Strings& groups, absl::Span<const double> grid,
                       const std::vector<CurvePoint>& points) {
  Strings labels;
  std::vector<double> times;
  std::vector<bool> partial;
  for (size_t i = 0; i < points.size(); ++i) {
    labels.push_back(groups[i / grid.size()]);
    times.push_back(grid[i % grid.size()]);
    partial.push_back(points[i].least < points[i].most);
  }
  ResultTable table("curves");
  table.Texts("group", labels).Numbers("time", times);
  AddFigures(table, "survival", points, [](const CurvePoint& point) {
    return IfEqual(point.least, point.most);
  });
  AddFigures(table, "std_error", points, &CurvePoint::std_error);
  AddFigures(table, "low", points, &CurvePoint::low);
  AddFigures(table, "high", points, &CurvePoint::high);
  table.Flags("partial", partial);
  AddFigures(table, "survival_min", points, &CurvePoint::least);
  AddFigures(table, "survival_max", points, &CurvePoint::most);
  AddBounds(table, "at_risk", points, &CurvePoint::at_risk);
  AddBounds(table, "events", points, &CurvePoint::events);
  AddBounds(table, "censored", points, &CurvePoint::censored);
  return table;
}

struct GroupFigures {
  CountBounds rows;
  CountBounds events;
  // When each of the curve's figures first reaches a half.
  double least = 0;
  double most = 0;
  double low = 0;
  double high = 0;
};

GroupFigures FiguresOf(absl::Span<const double> grid,
                       absl::Span<const CurvePoint> curve) {
  auto median = [&](double CurvePoint::* figure) {
    // A product that should be a half may have been rounded up.
    constexpr double kHalf = 0.5 + 1e-12;
    for (size_t i = 0; i < grid.size(); ++i) {
      if (curve[i].*figure <= kHalf) return grid[i];
    }
    return curve[0].at_risk.high == 0 ? kNotKnown
                                      : std::numeric_limits<double>::infinity();
  };
  CountBounds events;
  for (const CurvePoint& point : curve) events = events + point.events;
  return {curve[0].at_risk,           events,
          median(&CurvePoint::least), median(&CurvePoint::most),
          median(&CurvePoint::low),   median(&CurvePoint::high)};
}

ResultTable MedianTable(const Strings& groups,
                        const std::vector<GroupFigures>& figures) {
  std::vector<bool> partial;
  partial.reserve(figures.size());
  for (const GroupFigures& group : figures) {
    partial.push_back(group.least < group.most);
  }
  ResultTable table("medians");
  table.Texts("group", groups);
  AddFigures(table, "median", figures, [](const GroupFigures& group) {
    return IfEqual(group.least, group.most);
  });
  AddFigures(table, "low", figures, &GroupFigures::low);
  AddFigures(table, "high", figures, &GroupFigures::high);
  table.Flags("partial", partial);
  AddFigures(table, "median_min", figures, &GroupFigures::least);
  AddFigures(table, "median_max", figures, &GroupFigures::most);
  AddBounds(table, "rows", figures, &GroupFigures::rows);
  AddBounds(table, "events", figures, &GroupFigures::events);
  return table;
}

}  // namespace

absl::StatusOr<Results> KaplanMeier(ProcedureCall& call) {
  ASSIGN_OR_RETURN(const FollowUp follow_up, ReadFollowUp(call));
  ASSIGN_OR_RETURN(const std::vector<double> grid,
                   ReadGrid(call.options()["grid"]));
  Strings needed = {follow_up.time, follow_up.event};
  std::optional<std::string> by;
  if (call.options()["by"].given()) {
    ASSIGN_OR_RETURN(by, call.options()["by"].Text());
    needed.push_back(*by);
  }
  const Lazy rows = CompleteRows(call.input().value, needed);
  Lazy cell =
      Call("survival.cells",
           {ColumnOf(rows, follow_up.time), ColumnOf(rows, follow_up.event),
            Literal(rows, Tensor::Vector(absl::MakeConstSpan(grid)))});
  const int64_t group_cells = 2 * std::ssize(grid) + 1;
  Strings groups = {"all"};
  if (by) {
    ASSIGN_OR_RETURN(const std::vector<Levels> levels,
                     FindLevels(call, rows, {*by}));
    groups = levels[0].names;
    if (groups.empty()) {
      return DataError("`", *by,
                       "` has no levels: no row is complete, or no value is "
                       "common enough for a site to release it");
    }
    cell = cell +
           static_cast<double>(group_cells) *
               Call("table.codes", {rows}, {{"name", *by}, {"levels", groups}});
  }
  const int64_t cells = group_cells * std::ssize(groups);
  if (cells > kMaxCells) {
    return PlanError("the groups and the grid make more than ", kMaxCells,
                     " cells; use fewer of either");
  }
  const absl::StatusOr<GridCounts> counts = CountOnGrid(call, cell, cells);
  RETURN_IF_ERROR(NameBadColumn(call, counts.status(),
                                {{follow_up.time}, {follow_up.event}}));
  RETURN_IF_ERROR(CheckGridCounts(counts->cells));

  std::vector<CurvePoint> points;
  std::vector<GroupFigures> figures;
  CountBounds used;
  for (int64_t start = 0; start < cells; start += group_cells) {
    RETURN_IF_ERROR(call.CheckStop());
    const std::vector<CurvePoint> curve = ProductLimit(
        absl::MakeConstSpan(counts->cells).subspan(start, group_cells),
        -NormalQuantile(follow_up.alpha / 2));
    points.insert(points.end(), curve.begin(), curve.end());
    used = used + figures.emplace_back(FiguresOf(grid, curve)).rows;
  }
  ResultTable summary("summary");
  summary.Integers("rows_min", {used.low})
      .Integers("rows_max", {used.high})
      .Numbers("dropped", {counts->input_rows - static_cast<double>(used.low)})
      .Numbers("alpha", {follow_up.alpha});
  return Results{CurveTable(groups, grid, points), MedianTable(groups, figures),
                 summary};
}

}  // namespace insitu::procedures
