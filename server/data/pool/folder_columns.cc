#include "server/data/pool/folder_columns.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "arrow/util/uri.h"
#include "arrow/util/utf8.h"
#include "common/base/errors.h"
#include "server/data/csv_cell.h"
#include "server/data/missing_codes.h"

namespace insitu {
namespace {

using FolderColumn = internal::PoolFile::FolderColumn;

constexpr std::string_view kHiveNull = "__HIVE_DEFAULT_PARTITION__";
constexpr int64_t kConstantBatchRows = 4096;

// The cell of a column of integers or dates. 01 and +1 are text, or they
// would merge with 1.
std::optional<int64_t> FolderNumber(const std::string& text,
                                    v1::ColumnKind kind) {
  if (kind == v1::COLUMN_KIND_DATE) {
    const CellValue cell = ParseCell(text, '.');
    if (cell.type == CellType::kDate) return cell.integer;
  }
  int64_t number = 0;
  if (kind == v1::COLUMN_KIND_INTEGER && absl::SimpleAtoi(text, &number) &&
      absl::StrCat(number) == text) {
    return number;
  }
  return std::nullopt;
}

v1::ColumnKind FolderKind(const std::string& text) {
  for (const auto kind : {v1::COLUMN_KIND_INTEGER, v1::COLUMN_KIND_DATE}) {
    if (FolderNumber(text, kind)) return kind;
  }
  return v1::COLUMN_KIND_STRING;
}

absl::StatusOr<bool> IsDeclaredMissing(const std::string& name,
                                       const std::string& value,
                                       const internal::ListFiles& request) {
  DatasetOptions options;
  for (const auto& [column, list] : request.missing()) {
    if (column != name && column != "*") continue;
    options.missing[column] = {list.spellings().begin(),
                               list.spellings().end()};
  }
  ASSIGN_OR_RETURN(const auto codes, MissingCodes::ForColumns(options, {name}));
  return codes[0].CoversText(value) ||
         codes[0].CoversValue(ParseCell(value, '.'));
}

absl::Status AddFolderColumn(std::string_view folder,
                             const internal::ListFiles& request,
                             internal::PoolFile& file) {
  const size_t equals = folder.find('=');
  if (equals == 0 || equals == std::string_view::npos) return absl::OkStatus();
  const std::string name = arrow::util::UriUnescape(folder.substr(0, equals));
  const std::string value = arrow::util::UriUnescape(folder.substr(equals + 1));
  if (!arrow::util::ValidateUTF8(name) || !arrow::util::ValidateUTF8(value) ||
      std::ranges::count(file.folder_columns(), name, &FolderColumn::name)) {
    return DataError("the folder `", folder, "` in `", file.path(),
                     "` names a column twice, or in bytes that are not UTF-8");
  }
  FolderColumn& column = *file.add_folder_columns();
  column.set_name(name);
  ASSIGN_OR_RETURN(const bool missing, IsDeclaredMissing(name, value, request));
  if (!missing && value != kHiveNull) column.set_value(value);
  return absl::OkStatus();
}

class WidenedFile final : public TableFile {
 public:
  explicit WidenedFile(std::shared_ptr<const TableFile> table)
      : table_(std::move(table)), columns_(table_->columns()) {}

  absl::Status Add(const FolderColumn& column) {
    if (std::ranges::count(columns_, column.name(), &ColumnSchema::name) > 0) {
      return absl::OkStatus();
    }
    const ColumnSchema& schema = columns_.emplace_back(
        column.kind() == v1::COLUMN_KIND_INTEGER
            ? ColumnSchema{column.name(), ColumnKind::kInteger, "int64"}
        : column.kind() == v1::COLUMN_KIND_DATE
            ? ColumnSchema{column.name(), ColumnKind::kDate, "date32[day]"}
            : ColumnSchema{column.name(), ColumnKind::kString, "string"});
    Cells& cell = constants_.emplace_back();
    cell.Reset(schema.kind, 1);
    if (!column.has_value()) {
      cell.SetMissing(0);
    } else if (schema.kind == ColumnKind::kString) {
      cell.texts[0] = column.value();
    } else if (const auto number =
                   FolderNumber(column.value(), column.kind())) {
      cell.integers[0] = *number;
      std::ranges::fill(cell.numbers, static_cast<double>(*number));
    } else {
      return PlanError("a folder's value does not fit its column's kind");
    }
    return absl::OkStatus();
  }

  const std::vector<ColumnSchema>& columns() const override { return columns_; }
  int64_t rows() const override { return table_->rows(); }
  std::vector<RowGroup> groups() const override { return table_->groups(); }
  std::string decimal_mark() const override { return table_->decimal_mark(); }

  absl::StatusOr<std::unique_ptr<BatchReader>> Scan(
      std::vector<int> columns, const ScanOptions& options) const override {
    const int stored = static_cast<int>(table_->columns().size());
    std::vector<const Cells*> constants(columns.size());
    for (; !columns.empty() && columns.back() >= stored; columns.pop_back()) {
      constants[columns.size() - 1] = &constants_[columns.back() - stored];
    }
    std::unique_ptr<BatchReader> reader;
    if (!columns.empty()) {
      ASSIGN_OR_RETURN(reader, table_->Scan(std::move(columns), options));
    }
    return std::make_unique<Batches>(std::move(reader), std::move(constants));
  }

 private:
  class Batches final : public BatchReader {
   public:
    Batches(std::unique_ptr<BatchReader> reader,
            std::vector<const Cells*> constants)
        : reader_(std::move(reader)), constants_(std::move(constants)) {}

    absl::StatusOr<int64_t> Next(std::vector<Cells>& batch) override {
      int64_t rows = kConstantBatchRows;
      if (reader_ != nullptr) {
        ASSIGN_OR_RETURN(rows, reader_->Next(batch));
      }
      const auto repeat = [rows](const auto& cell, auto& cells) {
        if (!cell.empty()) cells.resize(rows, cell[0]);
      };
      for (size_t i = 0; i < constants_.size(); ++i) {
        if (constants_[i] == nullptr) continue;
        repeat(constants_[i]->present, batch[i].present);
        repeat(constants_[i]->numbers, batch[i].numbers);
        repeat(constants_[i]->integers, batch[i].integers);
        repeat(constants_[i]->texts, batch[i].texts);
      }
      return rows;
    }

   private:
    // Null if no stored column is read.
    const std::unique_ptr<BatchReader> reader_;
    // Null for each stored column.
    const std::vector<const Cells*> constants_;
  };

  const std::shared_ptr<const TableFile> table_;
  std::vector<ColumnSchema> columns_;
  // One cell of each added column.
  std::vector<Cells> constants_;
};

}  // namespace

absl::Status FindFolderColumns(std::string_view base,
                               const internal::ListFiles& request,
                               std::vector<internal::PoolFile>& files) {
  arrow::util::InitializeUTF8();
  std::map<std::string, v1::ColumnKind> kinds;
  for (internal::PoolFile& file : files) {
    std::vector<std::string> folders =
        absl::StrSplit(file.path().substr(base.size()), '/');
    folders.pop_back();
    for (const std::string& folder : folders) {
      RETURN_IF_ERROR(AddFolderColumn(folder, request, file));
    }
    for (const FolderColumn& column : file.folder_columns()) {
      if (!column.has_value()) continue;
      const v1::ColumnKind own = FolderKind(column.value());
      v1::ColumnKind& kind = kinds.emplace(column.name(), own).first->second;
      if (kind != own) kind = v1::COLUMN_KIND_STRING;
    }
  }
  for (internal::PoolFile& file : files) {
    for (FolderColumn& column : *file.mutable_folder_columns()) {
      column.set_kind(
          kinds.emplace(column.name(), v1::COLUMN_KIND_STRING).first->second);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const TableFile>> WithFolderColumns(
    std::shared_ptr<const TableFile> table, const internal::PoolFile& file,
    const std::vector<ColumnSchema>& whole) {
  if (file.folder_columns().empty()) return table;
  auto widened = std::make_shared<WidenedFile>(std::move(table));
  for (FolderColumn column : file.folder_columns()) {
    const auto wider =
        std::ranges::find(whole, column.name(), &ColumnSchema::name);
    if (wider != whole.end() && wider->kind == ColumnKind::kString) {
      column.set_kind(v1::COLUMN_KIND_STRING);
    }
    RETURN_IF_ERROR(widened->Add(column));
  }
  return widened;
}

}  // namespace insitu
