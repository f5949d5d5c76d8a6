#include "server/procedures/summaries/description.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <utility>

namespace insitu::procedures {
namespace {

constexpr double kNoFigure = std::numeric_limits<double>::quiet_NaN();

struct ShownGroup {
  size_t position;  // Among a column's tallies.
  std::string name;
  RowRange size;
};

// One row of the table "statistics".
struct StatisticsLine {
  std::string column;
  std::string level;
  std::string group;
  std::string kind;
  RowRange count;
  RowRange missing;
  double percent_low = kNoFigure;
  double percent_high = kNoFigure;
  double mean = kNoFigure;
  double deviation = kNoFigure;
  FiveNumbers order = {kNoFigure, kNoFigure, kNoFigure, kNoFigure, kNoFigure};
  bool is_partial = false;
};

// A label of ours, made to differ from the data's own.
std::string UnusedLabel(std::string label, const Strings& levels) {
  while (std::ranges::count(levels, label) > 0) label += "_";
  return label;
}

std::vector<ShownGroup> GroupsToShow(const Description& description) {
  if (description.sizes.empty()) return {};
  const Strings& levels = description.group_levels;
  std::vector<ShownGroup> groups;
  auto show = [&](size_t position, std::string name) {
    groups.push_back(
        {position, std::move(name), description.sizes[position].counts[0]});
  };
  show(0, UnusedLabel("Overall", levels));
  if (!description.has_groups) return groups;
  for (const std::string& level : levels) show(groups.size(), level);
  size_t position = groups.size();
  for (const char* label : {"(other)", "(missing)"}) {
    if (description.sizes[position].counts[0].high > 0) {
      show(position, UnusedLabel(label, levels));
    }
    ++position;
  }
  return groups;
}

RowRange PresentRows(const GroupTally& tally) {
  RowRange present;
  for (size_t i = 0; i + 1 < tally.counts.size(); ++i) {
    present.Add(tally.counts[i]);
  }
  return present;
}

StatisticsLine LineOfColumn(const DescribedColumn& column,
                            const ShownGroup& group) {
  const GroupTally& tally = column.tallies[group.position];
  StatisticsLine line = {.column = column.column.name,
                         .group = group.name,
                         .kind = "count",
                         .count = PresentRows(tally),
                         .missing = tally.counts.back()};
  if (column.kind != DescribedColumn::Kind::kNumbers) return line;
  line.kind = "numbers";
  const GroupMoments& moments = tally.moments;
  line.is_partial = moments.is_partial;
  if (moments.count > 0) line.mean = moments.mean;
  if (moments.count > 1) {
    line.deviation = std::sqrt(moments.squares / (moments.count - 1));
  }
  if (!column.order_statistics.empty()) {
    line.order = column.order_statistics[group.position];
  }
  return line;
}

// `whole` is the line of the column in this group.
StatisticsLine LineOfLevel(StatisticsLine whole, std::string level,
                           RowRange count) {
  const RowRange present = std::exchange(whole.count, count);
  auto percent = [](int64_t part, int64_t rest) {
    return 100 * static_cast<double>(part) / static_cast<double>(part + rest);
  };
  whole.kind = "level";
  whole.level = std::move(level);
  whole.percent_low = percent(count.low, present.high - count.high);
  whole.percent_high = percent(count.high, present.low - count.low);
  return whole;
}

void AddLines(const DescribedColumn& column,
              const std::vector<ShownGroup>& groups,
              std::vector<StatisticsLine>& lines) {
  std::vector<StatisticsLine> wholes;
  wholes.reserve(groups.size());
  for (const ShownGroup& group : groups) {
    StatisticsLine line = wholes.emplace_back(LineOfColumn(column, group));
    // The rows that have a value are also the group's less the missing.
    line.count = {
        std::max(line.count.low, group.size.low - line.missing.high),
        std::min(line.count.high, group.size.high - line.missing.low)};
    lines.push_back(std::move(line));
  }
  if (column.kind != DescribedColumn::Kind::kCategories) return;
  Strings levels = column.levels;
  if (column.tallies[0].counts[levels.size()].high > 0) {
    levels.push_back(UnusedLabel("(other)", levels));
  }
  for (size_t level = 0; level < levels.size(); ++level) {
    for (size_t i = 0; i < groups.size(); ++i) {
      lines.push_back(
          LineOfLevel(wholes[i], levels[level],
                      column.tallies[groups[i].position].counts[level]));
    }
  }
}

template <typename Item, typename Field>
auto Each(const std::vector<Item>& items, Field field) {
  std::vector<std::decay_t<std::invoke_result_t<Field, const Item&>>> values;
  values.reserve(items.size());
  for (const Item& item : items) values.push_back(std::invoke(field, item));
  return values;
}

ResultTable StatisticsTable(const std::vector<StatisticsLine>& lines) {
  using Line = StatisticsLine;
  ResultTable table("statistics");
  table.Texts("column", Each(lines, &Line::column))
      .Texts("level", Each(lines, &Line::level))
      .Texts("group", Each(lines, &Line::group))
      .Texts("kind", Each(lines, &Line::kind));
  for (const auto& [name, field] : {std::pair("count", &Line::count),
                                    std::pair("missing", &Line::missing)}) {
    const std::vector<RowRange> ranges = Each(lines, field);
    table.Integers(std::string(name) + "_low", Each(ranges, &RowRange::low))
        .Integers(std::string(name) + "_high", Each(ranges, &RowRange::high));
  }
  table.Numbers("percent_low", Each(lines, &Line::percent_low))
      .Numbers("percent_high", Each(lines, &Line::percent_high))
      .Numbers("mean", Each(lines, &Line::mean))
      .Numbers("std", Each(lines, &Line::deviation));
  size_t position = 0;
  for (const char* name : {"min", "q25", "median", "q75", "max"}) {
    table.Numbers(name, Each(lines, [&](const Line& line) {
                    return line.order[position];
                  }));
    ++position;
  }
  table.Flags("partial", Each(lines, [](const Line& line) {
                return line.is_partial || line.count.low < line.count.high;
              }));
  return table;
}

}  // namespace

Results TablesOf(const Description& description) {
  const std::vector<ShownGroup> groups = GroupsToShow(description);
  std::vector<StatisticsLine> lines;
  for (const DescribedColumn& column : description.columns) {
    if (!column.tallies.empty()) AddLines(column, groups, lines);
  }
  const std::vector<RowRange> sizes = Each(groups, &ShownGroup::size);
  return {StatisticsTable(lines),
          ResultTable("groups")
              .Texts("group", Each(groups, &ShownGroup::name))
              .Integers("count_low", Each(sizes, &RowRange::low))
              .Integers("count_high", Each(sizes, &RowRange::high)),
          ResultTable("omitted")
              .Texts("column", Each(description.omitted, &Omission::column))
              .Texts("what", Each(description.omitted, &Omission::what))
              .Texts("reason", Each(description.omitted, &Omission::reason))};
}

}  // namespace insitu::procedures
