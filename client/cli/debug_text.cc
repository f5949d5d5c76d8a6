#include "client/cli/debug_text.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/text.h"
#include "client/cli/value_text.h"
#include "common/base/errors.h"
#include "common/program/diagnostics.h"
#include "common/program/value_codec.h"

namespace insitu::cli {
namespace {

std::string OriginText(const v1::DebugValue& value) {
  return absl::StrCat(value.op(), value.inputs().empty() ? "(" : "(%",
                      absl::StrJoin(value.inputs(), ", %"), ")");
}

std::string PlacementText(const v1::DebugValue& value) {
  return absl::StrCat(value.placement(), value.sites().empty() ? "" : " ",
                      absl::StrJoin(value.sites(), ", "));
}

std::string StatisticText(const v1::Inspection::Statistic& statistic) {
  if (statistic.has_error()) {
    return absl::IsPermissionDenied(FromProto(statistic.error())) ? "refused"
                                                                  : "failed";
  }
  const double number = statistic.number();
  if (std::isnan(number)) return "nan";
  // A count is shown in full.
  const bool is_whole = number == std::trunc(number) && std::abs(number) < 1e15;
  return absl::StrFormat("%.*g", is_whole ? 15 : 6, number);
}

// Each site has the same statistics, in the same order.
std::string StatisticsTable(const v1::Inspection& inspection) {
  std::vector<Row> rows = {{""}};
  const std::string* site = nullptr;
  for (const v1::Inspection::Statistic& each : inspection.statistics()) {
    if (site == nullptr || *site != each.site()) {
      site = &each.site();
      rows.push_back({site->empty() ? "(total)" : *site});
    }
    if (rows.size() == 2) rows[0].push_back(each.name());
    rows.back().push_back(StatisticText(each));
  }
  for (Row& row : rows) row.resize(rows[0].size());
  return rows.size() == 1 ? "" : Tabulate(std::move(rows));
}

}  // namespace

std::string PausedTable(const v1::ListPausedResponse& paused) {
  std::vector<Row> rows = {{"JOB", "LINE", "REASON"}};
  for (const v1::Pause& pause : paused.jobs()) {
    rows.push_back({pause.job(), pause.line(), pause.reason()});
  }
  return Tabulate(std::move(rows));
}

std::string PauseText(const v1::Pause& pause) {
  std::string text =
      Printable(absl::StrCat("Paused at ", pause.line(), ": ", pause.reason()));
  if (pause.has_condition_error()) {
    absl::StrAppend(&text, "\n",
                    PrintableError(pause.condition_error().message()));
  }
  return text + "\n";
}

std::string ValuesTable(const v1::DebugResponse& response) {
  std::vector<Row> rows = {{"VALUE", "OP", "TYPE", "PLACEMENT", "LINE"}};
  for (const v1::DebugValue& value : response.values()) {
    rows.push_back({absl::StrCat("%", value.id()), OriginText(value),
                    value.type(), PlacementText(value), value.line()});
  }
  return Tabulate(std::move(rows));
}

absl::StatusOr<std::string> InspectionText(const v1::Inspection& inspection) {
  const v1::DebugValue& value = inspection.value();
  std::string text = Printable(absl::StrCat(
      "%", value.id(), " = ", OriginText(value), ": ", value.type(), ", ",
      PlacementText(value), ", ", value.line()));
  for (int i = 0; i < value.columns_size(); ++i) {
    absl::StrAppend(&text, i == 0 ? "\ncolumns: " : ", ",
                    Printable(value.columns(i).name()));
  }
  absl::StrAppend(&text, "\n", StatisticsTable(inspection));
  Row remarks;
  auto add = [&](const std::string& remark) {
    if (remark.empty() || std::ranges::count(remarks, remark) > 0) return;
    remarks.push_back(remark);
    absl::StrAppend(&text, PrintableError(remark), "\n");
  };
  for (const auto& each : inspection.statistics()) add(each.error().message());
  add(inspection.rows_error().message());
  std::ranges::for_each(inspection.notes(), add);
  if (!inspection.has_rows()) return text;
  ASSIGN_OR_RETURN(const Value rows, DecodeInline(inspection.rows()));
  return text + ValueText("shown", rows);
}

}  // namespace insitu::cli
