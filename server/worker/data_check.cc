#include "server/worker/data_check.h"

#include <algorithm>
#include <array>
#include <iostream>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/base/errors.h"
#include "google/protobuf/struct.pb.h"
#include "google/protobuf/util/json_util.h"
#include "server/data/data_report.h"
#include "server/worker/dataset_config.h"
#include "server/worker/policy_config.h"
#include "utf8_validity.h"

namespace insitu {
namespace {

struct CheckedDataset {
  std::string name;
  DatasetOptions options;
  DataReport report;

  bool Hides(const ColumnReport& column) const {
    return std::ranges::count(options.hidden_columns, column.schema.name) > 0;
  }
};

absl::StatusOr<std::vector<CheckedDataset>> ChooseDatasets(
    const std::string& config, const std::vector<std::string>& names) {
  std::vector<CheckedDataset> chosen;
  if (config.empty()) {
    for (const std::string& path : names) chosen.push_back({path, {path}});
    return chosen;
  }
  ASSIGN_OR_RETURN(
      const ConfigNode root,
      ConfigNode::Load(config, EnvironmentOverrides(DaemonKind::kWorker)));
  ASSIGN_OR_RETURN(const Policy policy,
                   ReadPolicy(root, root["policy"], Policy()));
  ASSIGN_OR_RETURN(const auto datasets, ReadDatasets(root, policy));
  if (datasets.empty()) return PlanError(config, " has no `datasets`");
  std::vector<std::string> known;
  known.reserve(datasets.size());
  for (const auto& [name, dataset] : datasets) known.push_back(name);
  for (const std::string& name : names.empty() ? known : names) {
    if (!datasets.contains(name)) {
      return PlanError(config, " has no dataset `", name, "`; it has ",
                       absl::StrJoin(known, ", "));
    }
    chosen.push_back({name, datasets.at(name).options});
  }
  return chosen;
}

// A path may be any bytes.
std::string AsUtf8(const std::string& text) {
  return utf8_range::IsStructurallyValid(text) ? text : absl::CHexEscape(text);
}

// Without the control characters that a file's names could send to a terminal.
std::string ForTerminal(const std::string& text) {
  std::string safe;
  const std::string valid = AsUtf8(text);
  for (size_t i = 0; i < valid.size(); ++i) {
    const auto byte = static_cast<unsigned char>(valid[i]);
    const bool is_wide =
        byte == 0xc2 && static_cast<unsigned char>(valid[i + 1]) < 0xa0;
    if (is_wide || byte < ' ' || byte == 0x7f) {
      safe += absl::CHexEscape(valid.substr(i, is_wide ? 2 : 1));
      i += is_wide ? 1 : 0;
    } else {
      safe += valid[i];
    }
  }
  return safe;
}

// The log is not where this reader looks.
std::string ForOperator(const Finding& finding) {
  return absl::StrReplaceAll(
      finding.text, {{"the row that the site's log names", "this row"}});
}

std::string ColumnTable(const CheckedDataset& dataset) {
  using Line = std::array<std::string, 5>;
  std::vector<Line> lines = {
      {"COLUMN", "TYPE", "MISSING", "LOWEST", "HIGHEST"}};
  for (const ColumnReport& column : dataset.report.columns) {
    const bool unsupported = column.schema.kind == ColumnKind::kUnsupported;
    lines.push_back(
        {ForTerminal(column.schema.name) +
             (dataset.Hides(column) ? " (hidden)" : ""),
         unsupported ? "unsupported" : ForTerminal(column.schema.arrow_type),
         unsupported ? "" : absl::StrCat(column.missing), column.lowest,
         column.highest});
  }
  const auto length = [](const std::string& text) {
    return std::ranges::count_if(text,
                                 [](char c) { return (c & 0xc0) != 0x80; });
  };
  std::array<int64_t, 5> widths{};
  for (const Line& line : lines) {
    for (size_t i = 0; i < line.size(); ++i) {
      widths[i] = std::max(widths[i], length(line[i]));
    }
  }
  std::string table;
  for (const Line& line : lines) {
    for (size_t i = 0; i < line.size(); ++i) {
      absl::StrAppend(&table, "  ", line[i],
                      std::string(widths[i] - length(line[i]), ' '));
    }
    table.resize(table.find_last_not_of(' ') + 1);
    table += '\n';
  }
  return table;
}

std::string ReportText(const CheckedDataset& dataset) {
  const DataReport& report = dataset.report;
  std::string text = ForTerminal(dataset.name) + ": ";
  if (report.errors.empty()) {
    absl::StrAppend(&text, report.rows, report.rows == 1 ? " row (" : " rows (",
                    ForTerminal(report.layout), ")\n", ColumnTable(dataset));
  } else {
    text += "cannot be served\n";
  }
  for (const auto& [label, findings] :
       {std::pair{"error", &report.errors},
        std::pair{"warning", &report.warnings}}) {
    for (const Finding& finding : *findings) {
      absl::StrAppend(
          &text, ForTerminal(PlaceText(dataset.options.path, finding.place)),
          ": ", label, ": ", ForTerminal(ForOperator(finding)), "\n");
    }
  }
  return text;
}

void AddFindings(const std::filesystem::path& path,
                 const std::vector<Finding>& findings,
                 google::protobuf::ListValue& list) {
  for (const Finding& finding : findings) {
    const Place& place = finding.place;
    auto& fields = *list.add_values()->mutable_struct_value()->mutable_fields();
    fields["file"].set_string_value(
        AsUtf8(PlaceText(path, {.file = place.file})));
    if (place.line > 0) fields["line"].set_number_value(place.line);
    if (place.row > 0) fields["row"].set_number_value(place.row);
    fields["message"].set_string_value(AsUtf8(ForOperator(finding)));
  }
}

void AddReport(const CheckedDataset& dataset, google::protobuf::Struct& json) {
  const DataReport& report = dataset.report;
  auto& fields = *json.mutable_fields();
  fields["name"].set_string_value(AsUtf8(dataset.name));
  AddFindings(dataset.options.path, report.errors,
              *fields["errors"].mutable_list_value());
  AddFindings(dataset.options.path, report.warnings,
              *fields["warnings"].mutable_list_value());
  if (!report.errors.empty()) return;
  fields["layout"].set_string_value(report.layout);
  fields["rows"].set_number_value(report.rows);
  google::protobuf::ListValue& columns =
      *fields["columns"].mutable_list_value();
  for (const ColumnReport& column : report.columns) {
    auto& item =
        *columns.add_values()->mutable_struct_value()->mutable_fields();
    item["name"].set_string_value(column.schema.name);
    item["type"].set_string_value(column.schema.arrow_type);
    item["hidden"].set_bool_value(dataset.Hides(column));
    if (column.schema.kind == ColumnKind::kUnsupported) continue;
    item["missing"].set_number_value(column.missing);
    if (column.lowest.empty()) continue;
    item["lowest"].set_string_value(column.lowest);
    item["highest"].set_string_value(column.highest);
  }
}

absl::Status CheckData(const std::vector<std::string>& words) {
  if (words.size() < 2) return PlanError("run `insitu data check` instead");
  const bool as_json = words[0] == "json";
  ASSIGN_OR_RETURN(std::vector<CheckedDataset> datasets,
                   ChooseDatasets(words[1], {words.begin() + 2, words.end()}));
  google::protobuf::Struct json;
  google::protobuf::ListValue& reports =
      *(*json.mutable_fields())["datasets"].mutable_list_value();
  std::vector<std::string> broken;
  for (CheckedDataset& dataset : datasets) {
    dataset.report = InspectDataset(dataset.options);
    if (!dataset.report.errors.empty()) broken.push_back(dataset.name);
    if (as_json) {
      AddReport(dataset, *reports.add_values()->mutable_struct_value());
    } else {
      std::cout << (&dataset == datasets.data() ? "" : "\n")
                << ReportText(dataset) << std::flush;
    }
  }
  if (as_json) {
    std::string text;
    RETURN_IF_ERROR(google::protobuf::util::MessageToJsonString(
        json, &text, {.add_whitespace = true}));
    std::cout << text << std::flush;
  }
  if (!std::cout) return absl::UnavailableError("cannot write the report");
  if (broken.empty()) return absl::OkStatus();
  return DataError("a worker cannot serve ", absl::StrJoin(broken, ", "));
}

}  // namespace

int DataCheckMain(const std::vector<std::string>& words) {
  const absl::Status status = CheckData(words);
  if (status.ok()) return 0;
  std::cerr << "insitu: " << ForTerminal(std::string(status.message())) << '\n';
  return 1;
}

}  // namespace insitu
