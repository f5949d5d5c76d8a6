#include "server/worker/data_check.h"

#include <algorithm>
#include <iostream>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/base/errors.h"
#include "common/base/utf8.h"
#include "common/text/terminal.h"
#include "google/protobuf/struct.pb.h"
#include "google/protobuf/util/json_util.h"
#include "server/data/data_report.h"
#include "server/worker/dataset_config.h"
#include "server/worker/policy_config.h"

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

// The log is not where this reader looks.
std::string ForOperator(const Finding& finding) {
  return absl::StrReplaceAll(
      finding.text, {{"the row that the site's log names", "this row"}});
}

std::string ColumnTable(const CheckedDataset& dataset) {
  // The empty first column indents the table.
  std::vector<std::vector<std::string>> lines = {
      {"", "COLUMN", "TYPE", "MISSING", "LOWEST", "HIGHEST"}};
  for (const ColumnReport& column : dataset.report.columns) {
    const bool unsupported = column.schema.kind == ColumnKind::kUnsupported;
    lines.push_back(
        {"", column.schema.name + (dataset.Hides(column) ? " (hidden)" : ""),
         unsupported ? "unsupported" : column.schema.arrow_type,
         unsupported ? "" : absl::StrCat(column.missing), column.lowest,
         column.highest});
  }
  return Tabulate(std::move(lines));
}

std::string ReportText(const CheckedDataset& dataset) {
  const DataReport& report = dataset.report;
  std::string text = Printable(dataset.name) + ": ";
  if (report.errors.empty()) {
    absl::StrAppend(&text, report.rows, report.rows == 1 ? " row (" : " rows (",
                    Printable(report.layout), ")\n", ColumnTable(dataset));
  } else {
    text += "cannot be served\n";
  }
  for (const auto& [label, findings] :
       {std::pair{"error", &report.errors},
        std::pair{"warning", &report.warnings}}) {
    for (const Finding& finding : *findings) {
      absl::StrAppend(&text,
                      Printable(PlaceText(dataset.options.path, finding.place)),
                      ": ", label, ": ", Printable(ForOperator(finding)), "\n");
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
  std::cerr << "insitu: " << Printable(status.message()) << '\n';
  return 1;
}

}  // namespace insitu
