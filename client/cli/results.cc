#include "client/cli/results.h"

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <system_error>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "client/cli/npy.h"
#include "client/cli/text.h"
#include "client/cli/value_text.h"
#include "client/cpp/lazy/procedure_reports.h"
#include "common/base/errors.h"

namespace insitu::cli {
namespace {

constexpr size_t kMaxStemBytes = 200;

// A model names its outputs, so a name must not lead out of the folder.
std::string FreeStem(std::string_view name,
                     absl::flat_hash_set<std::string>& taken) {
  std::string safe(name.substr(0, kMaxStemBytes));
  for (char& c : safe) {
    if (!absl::ascii_isalnum(c)) c = '_';
  }
  if (safe.empty()) safe = "_";
  std::string stem = safe;
  for (int number = 2; !taken.insert(absl::AsciiStrToLower(stem)).second;
       ++number) {
    stem = absl::StrCat(safe, "-", number);
  }
  return stem;
}

// Returns the file's path.
absl::StatusOr<std::string> Save(const Value& value, const std::string& stem) {
  if (const auto* tensor = value.As<Tensor>()) {
    const absl::StatusOr<std::string> bytes = ToNpy(*tensor);
    if (bytes.ok()) {
      RETURN_IF_ERROR(WriteFile(stem + ".npy", *bytes));
      return stem + ".npy";
    }
    if (!absl::IsUnimplemented(bytes.status())) return bytes.status();
  }
  RETURN_IF_ERROR(WriteFile(stem + ".json", ValueJson(value) + "\n"));
  return stem + ".json";
}

// Secure aggregation leaves a site's count at 0, which would pass for no rows.
std::string RowsText(const v1::RunReport& report, const v1::SiteReport& site,
                     const char* hidden) {
  if (report.secure_aggregation() && site.rows() == 0) return hidden;
  return absl::StrCat(site.rows());
}

std::string ReportJson(const v1::RunReport& report) {
  Row sites;
  for (const v1::SiteReport& site : report.sites()) {
    sites.push_back(
        absl::StrCat(R"({"name": )", JsonString(site.name()), R"(, "rows": )",
                     RowsText(report, site, "null"), R"(, "bytes_released": )",
                     site.bytes_released(), R"(, "model_bytes_sent": )",
                     site.model_bytes_sent(), "}"));
  }
  return absl::StrCat(
      R"({"rounds": )", report.rounds(), R"(, "total_rows": )",
      report.total_rows(), R"(, "secure_aggregation": )",
      report.secure_aggregation() ? "true" : "false", R"(, "sites": [)",
      absl::StrJoin(sites, ", "), R"(], "warnings": )",
      JsonStrings({report.warnings().begin(), report.warnings().end()}), "}");
}

std::string ReportText(const v1::RunReport& report) {
  if (report.sites().empty()) return "";
  std::vector<Row> rows = {{"SITE", "ROWS", "BYTES RELEASED"}};
  for (const v1::SiteReport& site : report.sites()) {
    rows.push_back({site.name(), RowsText(report, site, "hidden"),
                    absl::StrCat(site.bytes_released())});
  }
  std::string text = "\n" + Tabulate(std::move(rows));
  if (report.secure_aggregation()) {
    absl::StrAppend(&text, "\nSecure aggregation pooled ", report.total_rows(),
                    " rows.\n");
  }
  return text;
}

}  // namespace

absl::Status WriteFile(const std::string& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  file << bytes;
  file.close();
  if (file) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat(
      "cannot write ", path, ": ", std::generic_category().message(errno)));
}

absl::Status WriteManifest(const v1::RunReport& report,
                           const std::optional<std::string>& path) {
  if (!path) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::string json, sdk::internal::ManifestJson(report));
  return WriteFile(*path, json);
}

absl::Status PrepareDelivery(const JobOptions& options) {
  if (!options.save) return absl::OkStatus();
  std::error_code error;
  std::filesystem::create_directories(*options.save, error);
  if (!error) return absl::OkStatus();
  return PlanError("cannot make the folder ", *options.save, ": ",
                   error.message());
}

absl::Status Deliver(const Results& results, const JobOptions& options,
                     bool json) {
  Row entries;
  absl::flat_hash_set<std::string> stems;
  for (size_t i = 0; i < results.values.size(); ++i) {
    const std::string& name = results.names[i];
    const Value& value = results.values[i];
    const std::string start = R"({"name": )" + JsonString(name);
    if (!options.save) {
      entries.push_back(json ? start + R"(, "value": )" + ValueJson(value) + "}"
                             : ValueText(name, value));
      continue;
    }
    ASSIGN_OR_RETURN(const std::string file,
                     Save(value, std::filesystem::path(*options.save) /
                                     FreeStem(name, stems)));
    entries.push_back(json ? start + R"(, "file": )" + JsonString(file) + "}"
                           : Printable(absl::StrCat(name, ": ", file)) + "\n");
  }
  const v1::RunReport report = results.report.value_or(v1::RunReport());
  for (const std::string& warning : report.warnings()) {
    std::cerr << "insitu: warning: " << Printable(warning) << '\n';
  }
  if (!json) return Print(absl::StrJoin(entries, "") + ReportText(report));
  return Print(absl::StrCat(
      "{\n \"outputs\": [\n  ", absl::StrJoin(entries, ",\n  "), "\n ]",
      results.report ? ",\n \"report\": " + ReportJson(report) : "", "\n}\n"));
}

}  // namespace insitu::cli
