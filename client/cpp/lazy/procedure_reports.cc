#include "client/cpp/lazy/procedure_reports.h"

#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "google/protobuf/util/json_util.h"

namespace insitu::sdk {
namespace internal {

absl::StatusOr<std::string> ManifestJson(const v1::RunReport& report) {
  namespace util = google::protobuf::util;
  util::JsonPrintOptions style;
  style.add_whitespace = style.preserve_proto_field_names = true;
  std::string json;
  RETURN_IF_ERROR(util::MessageToJsonString(report.manifest(), &json, style));
  google::protobuf::Struct manifest;
  RETURN_IF_ERROR(util::JsonStringToMessage(json, &manifest));

  auto& fields = *manifest.mutable_fields();
  fields["client_version"].set_string_value(INSITU_VERSION);
  auto& rows = *fields["rows"].mutable_struct_value()->mutable_fields();
  for (const v1::SiteReport& site : report.sites()) {
    if (report.secure_aggregation() && site.rows() == 0) {
      rows[site.name()].set_null_value(google::protobuf::NULL_VALUE);
    } else {
      rows[site.name()].set_number_value(static_cast<double>(site.rows()));
    }
  }
  fields["total_rows"].set_number_value(
      static_cast<double>(report.total_rows()));
  fields["secure_aggregation"].set_bool_value(report.secure_aggregation());
  auto& warnings = *fields["warnings"].mutable_list_value();
  for (const std::string& warning : report.warnings()) {
    warnings.add_values()->set_string_value(warning);
  }
  json.clear();
  RETURN_IF_ERROR(util::MessageToJsonString(manifest, &json, style));
  return json;
}

DryRun ToDryRun(const v1::ProcedureReport& report) {
  DryRun dry_run = {.incomplete = report.incomplete()};
  for (const v1::PlannedStep& step : report.steps()) {
    absl::StrAppend(&dry_run.text, "Step: ", step.name(), "\n", step.text(),
                    "\n");
    for (const v1::StageToApprove& stage : step.stages()) {
      dry_run.stages.push_back(
          {step.name(),
           stage.hash(),
           {stage.sites().begin(), stage.sites().end()},
           {stage.approving_sites().begin(), stage.approving_sites().end()}});
    }
  }
  return dry_run;
}

}  // namespace internal

absl::StatusOr<Tensor> ProcedureResult::Get(std::string_view table,
                                            std::string_view column) const {
  Strings known;
  for (const auto& [name, columns] : tables) {
    for (const Column& each : columns) {
      if (name == table && each.name == column) return each.values;
      if (name == table) known.push_back(each.name);
    }
    if (!tables.contains(table)) known.push_back(name);
  }
  return absl::NotFoundError(
      absl::StrCat("there is no column `", column, "` in a table `", table,
                   "`; the ", tables.contains(table) ? "columns" : "tables",
                   " are ", absl::StrJoin(known, ", ")));
}

}  // namespace insitu::sdk
