#include "server/worker/dataset_config.h"

#include <array>
#include <cmath>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "common/base/errors.h"
#include "server/worker/policy_config.h"

namespace insitu {
namespace {

constexpr int64_t kMaxSkippedRows = 1'000'000'000;

// Reads a map by column, with `read` for each of its values.
template <typename T>
absl::Status ReadByColumn(const ConfigNode& node, std::map<std::string, T>& out,
                          absl::Status (*read)(const ConfigNode&, T&)) {
  ASSIGN_OR_RETURN(const std::vector<ConfigNode> columns, node.Entries());
  for (const ConfigNode& column : columns) {
    RETURN_IF_ERROR(column.Require());
    RETURN_IF_ERROR(read(column, out[column.key()]));
  }
  return absl::OkStatus();
}

absl::Status ReadMissing(const ConfigNode& node, DatasetOptions& options) {
  if (!node.present()) return absl::OkStatus();
  if (!node.IsMap()) return node.Read(options.missing["*"]);
  ASSIGN_OR_RETURN(const std::vector<ConfigNode> columns, node.Entries());
  for (const ConfigNode& column : columns) {
    RETURN_IF_ERROR(column.Read(options.missing[column.key()]));
  }
  return absl::OkStatus();
}

absl::Status ReadWords(const ConfigNode& node, std::string& words) {
  RETURN_IF_ERROR(node.Read(words));
  return words.empty() ? node.Error("is empty") : absl::OkStatus();
}

absl::Status ReadCodes(const ConfigNode& node, Codes& codes) {
  ASSIGN_OR_RETURN(const std::vector<ConfigNode> entries, node.Entries());
  if (entries.empty()) return node.Error("lists no code");
  for (const ConfigNode& entry : entries) {
    std::optional<std::string>& meaning = codes[entry.key()];
    if (entry.present()) {
      RETURN_IF_ERROR(entry.Read(meaning.emplace()));
    }
  }
  return absl::OkStatus();
}

absl::Status ReadColumnType(const ConfigNode& node, ColumnKind& kind) {
  constexpr std::array<std::pair<std::string_view, ColumnKind>, 6> kTypes = {
      {{"text", ColumnKind::kString},
       {"integer", ColumnKind::kInteger},
       {"number", ColumnKind::kFloat},
       {"boolean", ColumnKind::kBool},
       {"date", ColumnKind::kDate},
       {"timestamp", ColumnKind::kTimestamp}}};
  std::string word;
  RETURN_IF_ERROR(node.Read(word));
  for (const auto& [name, named] : kTypes) {
    kind = named;
    if (name == word) return absl::OkStatus();
  }
  return node.Error(
      "must be text, integer, number, boolean, date or timestamp");
}

absl::Status ReadFiniteNumber(const ConfigNode& node, double& number) {
  if (!node.present()) return absl::OkStatus();
  std::string text;
  RETURN_IF_ERROR(node.Read(text));
  if (absl::SimpleAtod(text, &number) && std::isfinite(number)) {
    return absl::OkStatus();
  }
  return node.Error("must be a number, such as 38.67");
}

absl::Status ReadUnit(const ConfigNode& node, Unit& unit) {
  if (!node["scale"].present() && !node["offset"].present()) {
    return node.Error("needs `scale` or `offset`, as in {scale: 38.67}");
  }
  RETURN_IF_ERROR(node.CheckKeys({"scale", "offset"}));
  RETURN_IF_ERROR(ReadFiniteNumber(node["scale"], unit.scale));
  if (unit.scale == 0) return node["scale"].Error("cannot be 0");
  return ReadFiniteNumber(node["offset"], unit.offset);
}

absl::Status ReadDataset(const ConfigNode& node, DatasetOptions& options) {
  RETURN_IF_ERROR(node.CheckName(node.key()));
  RETURN_IF_ERROR(node.Require());
  if (!node.IsMap()) return node.Read(options.path);
  RETURN_IF_ERROR(
      node.CheckKeys({"path", "format", "columns", "missing", "delimiter",
                      "decimal", "encoding", "skip_rows", "unit_rows", "rename",
                      "codes", "dates", "types", "units", "policy"}));
  RETURN_IF_ERROR(node["path"].Require());
  RETURN_IF_ERROR(node["path"].Read(options.path));
  RETURN_IF_ERROR(node["format"].Read(options.format));
  RETURN_IF_ERROR(node["columns"].Read(options.columns));
  RETURN_IF_ERROR(ReadMissing(node["missing"], options));
  RETURN_IF_ERROR(node["delimiter"].Read(options.delimiter));
  RETURN_IF_ERROR(node["decimal"].Read(options.decimal));
  RETURN_IF_ERROR(node["encoding"].Read(options.encoding));
  RETURN_IF_ERROR(
      node["skip_rows"].Read(options.skip_rows, 0, kMaxSkippedRows));
  RETURN_IF_ERROR(node["unit_rows"].Read(options.unit_rows, 0, kMaxUnitRows));
  RETURN_IF_ERROR(ReadByColumn(node["rename"], options.rename, ReadWords));
  RETURN_IF_ERROR(ReadByColumn(node["codes"], options.codes, ReadCodes));
  RETURN_IF_ERROR(ReadByColumn(node["dates"], options.dates, ReadWords));
  RETURN_IF_ERROR(ReadByColumn(node["types"], options.types, ReadColumnType));
  return ReadByColumn(node["units"], options.units, ReadUnit);
}

}  // namespace

absl::StatusOr<std::map<std::string, DatasetConfig>> ReadDatasets(
    const ConfigNode& root, const Policy& site_policy) {
  ASSIGN_OR_RETURN(const std::vector<ConfigNode> nodes,
                   root["datasets"].Entries());
  std::map<std::string, DatasetConfig> datasets;
  for (const ConfigNode& node : nodes) {
    DatasetConfig& dataset = datasets[node.key()];
    RETURN_IF_ERROR(ReadDataset(node, dataset.options));
    ASSIGN_OR_RETURN(dataset.policy,
                     ReadPolicy(root, node["policy"], site_policy));
    dataset.options.hidden_columns = dataset.policy.hidden_columns;
  }
  return datasets;
}

}  // namespace insitu
