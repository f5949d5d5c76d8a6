#include "server/data/folder_table.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "arrow/util/uri.h"
#include "common/base/errors.h"
#include "common/types/column_kinds.h"
#include "common/types/column_spelling.h"
#include "server/data/column_settings.h"
#include "server/data/csv_reader.h"
#include "server/data/csv_types.h"
#include "server/data/folder_listing.h"
#include "server/data/missing_codes.h"
#include "server/data/site_file.h"

namespace insitu {
namespace {

constexpr std::string_view kNullFolderValue = "__HIVE_DEFAULT_PARTITION__";
constexpr int64_t kFolderBatchRows = 4096;

// Where one file has one of the table's columns.
struct Origin {
  // Among the file's columns. If there is none, every row has `constant`.
  std::optional<int> position;
  std::optional<std::string> constant;
};

struct Part {
  std::filesystem::path name;
  std::unique_ptr<TableFile> file;
  // For each of the table's columns.
  std::vector<Origin> origins;
};

// By name, in the file's order and then its folders'.
using NamedOrigins = std::vector<std::pair<std::string, Origin>>;

absl::StatusOr<NamedOrigins> OriginsOf(const Part& part) {
  NamedOrigins origins;
  const std::vector<ColumnSchema>& columns = part.file->columns();
  for (int i = 0; i < std::ssize(columns); ++i) {
    if (HoldsRowLabels(columns[i])) continue;
    origins.emplace_back(columns[i].name, Origin{.position = i});
  }
  for (const std::filesystem::path& folder : part.name.parent_path()) {
    const std::string& text = folder.native();
    const size_t equals = text.find('=');
    if (equals == 0 || equals == std::string::npos) continue;
    std::string name = arrow::util::UriUnescape(text.substr(0, equals));
    std::string value = arrow::util::UriUnescape(text.substr(equals + 1));
    if (std::ranges::count(columns, name, &ColumnSchema::name) > 0) continue;
    if (!CheckUtf8(name).ok() || !CheckUtf8(value).ok()) {
      return DataError("a folder's name is not valid UTF-8; rename it");
    }
    Origin& origin = origins.emplace_back(std::move(name), Origin()).second;
    if (value != kNullFolderValue && !value.empty()) origin.constant = value;
  }
  return origins;
}

// What a folder's value is. 01 and +1 are text, or they would merge with 1.
ColumnKind KindOfConstant(const std::string& text) {
  const CellValue value = ParseCell(text, '.');
  if (value.type == CellType::kDate) return ColumnKind::kDate;
  return value.type == CellType::kInteger && absl::StrCat(value.integer) == text
             ? ColumnKind::kInteger
             : ColumnKind::kString;
}

void FillWith(const std::optional<std::string>& constant, ColumnKind kind,
              int64_t rows, Cells& cells) {
  cells.Reset(kind, rows);
  if (!constant) {
    for (int64_t row = 0; row < rows; ++row) cells.SetMissing(row);
    return;
  }
  const CellValue value = ParseCell(*constant, '.');
  std::ranges::fill(cells.texts, *constant);
  std::ranges::fill(cells.integers, value.integer);
  std::ranges::fill(cells.numbers, value.number);
}

// Widens `whole` to hold the cells of `own` too.
absl::Status Widen(ColumnSchema& whole, const ColumnSchema& own) {
  if (own.kind == ColumnKind::kNull) return absl::OkStatus();
  if (whole.kind == ColumnKind::kNull) {
    whole = {whole.name, own.kind, own.arrow_type};
  } else if (whole.arrow_type == own.arrow_type && whole.kind == own.kind) {
    return absl::OkStatus();
  } else if (whole.kind == own.kind && HasTimeZone(whole) == HasTimeZone(own)) {
    if (own.kind != ColumnKind::kUnsupported) {
      whole = PlainSchema(whole.name, own.kind, HasTimeZone(own));
    }
  } else if (HoldsNumbers(whole.kind) && HoldsNumbers(own.kind)) {
    whole = PlainSchema(whole.name, std::max(whole.kind, own.kind));
  } else {
    return DataError("column `", whole.name, "` is ", whole.arrow_type,
                     " in one of the folder's files and ", own.arrow_type,
                     " in another; export them alike");
  }
  return absl::OkStatus();
}

class FolderTable final : public TableFile {
 public:
  absl::Status Open(const DatasetOptions& options) {
    RETURN_IF_ERROR(RefuseCsvOptions(options, "a directory"));
    ASSIGN_OR_RETURN(const auto files, ListDataFiles(options.path));
    if (files.empty()) {
      return DataError(
          "`path` names a directory without Parquet or Arrow files");
    }
    std::vector<std::string> names;
    for (const std::filesystem::path& file : files) {
      RETURN_IF_ERROR(At({.file = file}, AddPart(options, file, names)));
    }
    RETURN_IF_ERROR(CheckStoredNames(names));
    ASSIGN_OR_RETURN(names, Renamed(options, std::move(names)));
    ASSIGN_OR_RETURN(missing_, MissingCodes::ForColumns(options, names));
    for (size_t i = 0; i < names.size(); ++i) {
      columns_.push_back(PlainSchema(names[i], ColumnKind::kNull));
      RETURN_IF_ERROR(SettleKind(i));
    }
    return absl::OkStatus();
  }

  const std::vector<ColumnSchema>& columns() const override { return columns_; }
  int64_t rows() const override { return rows_; }

  std::string layout() const override {
    return absl::StrCat("a folder of ", parts_.size(),
                        parts_.size() == 1 ? " file" : " files");
  }

  std::vector<Place> Locate(const std::vector<int64_t>& rows) const override {
    std::vector<Place> places;
    auto part = parts_.begin();
    int64_t first = 0;
    for (const int64_t row : rows) {
      while (row >= first + part->file->rows()) first += part++->file->rows();
      places.push_back({.file = part->name, .row = row - first + 1});
    }
    return places;
  }

  absl::StatusOr<std::unique_ptr<BatchReader>> Scan(
      std::vector<int> columns, const ScanOptions& /*options*/) const override {
    return std::make_unique<Batches>(*this, std::move(columns));
  }

 private:
  class Batches final : public BatchReader {
   public:
    Batches(const FolderTable& table, std::vector<int> columns)
        : table_(table), columns_(std::move(columns)) {}

    absl::StatusOr<int64_t> Next(std::vector<Cells>& batch) override {
      while (rows_left_ == 0) {
        if (next_part_ == table_.parts_.size()) return FileChangedError();
        part_ = &table_.parts_[next_part_++];
        RETURN_IF_ERROR(At({.file = part_->name}, StartPart()));
      }
      int64_t rows = std::min(rows_left_, kFolderBatchRows);
      if (reader_ != nullptr) {
        const absl::StatusOr<int64_t> read = reader_->Next(stored_);
        RETURN_IF_ERROR(At({.file = part_->name}, read.status()));
        rows = *read;
      }
      if (rows > rows_left_) return FileChangedError();
      rows_left_ -= rows;
      for (size_t i = 0; i < columns_.size(); ++i) Fill(i, rows, batch[i]);
      return rows;
    }

   private:
    absl::Status StartPart() {
      reader_.reset();
      rows_left_ = part_->file->rows();
      scanned_.clear();
      if (rows_left_ == 0) return absl::OkStatus();
      for (const int column : columns_) {
        const std::optional<int>& at = part_->origins[column].position;
        if (at && part_->file->columns()[*at].kind != ColumnKind::kNull) {
          scanned_.push_back(*at);
        }
      }
      std::ranges::sort(scanned_);
      stored_.resize(scanned_.size());
      if (scanned_.empty()) return absl::OkStatus();
      ASSIGN_OR_RETURN(reader_, part_->file->Scan(scanned_, {}));
      return absl::OkStatus();
    }

    void Fill(size_t i, int64_t rows, Cells& cells) {
      const int column = columns_[i];
      const Origin& origin = part_->origins[column];
      const auto scanned =
          std::ranges::lower_bound(scanned_, origin.position.value_or(-1));
      if (scanned == scanned_.end() || *scanned != origin.position) {
        FillWith(table_.ConstantOf(*part_, column),
                 table_.columns_[column].kind, rows, cells);
        return;
      }
      std::swap(cells, stored_[scanned - scanned_.begin()]);
      const ColumnSchema& own = part_->file->columns()[*scanned];
      MissingCodes missing = table_.missing_[column];
      missing.RoundTo(own);
      missing.Apply(own.kind, cells);
    }

    const FolderTable& table_;
    const std::vector<int> columns_;
    size_t next_part_ = 0;
    const Part* part_ = nullptr;
    // Of that part.
    int64_t rows_left_ = 0;
    std::vector<int> scanned_;
    std::vector<Cells> stored_;
    std::unique_ptr<BatchReader> reader_;
  };

  // The first file gives `names`.
  absl::Status AddPart(const DatasetOptions& options,
                       const std::filesystem::path& file,
                       std::vector<std::string>& names) {
    Part part = {.name = file};
    ASSIGN_OR_RETURN(part.file,
                     OpenLocalFile({options.path / file, options.format},
                                   /*csv_allowed=*/false));
    ASSIGN_OR_RETURN(const NamedOrigins origins, OriginsOf(part));
    if (parts_.empty()) {
      for (const auto& [name, origin] : origins) names.push_back(name);
    }
    const std::map<std::string, Origin> by_name(origins.begin(), origins.end());
    for (const std::string& name : names) {
      const auto found = by_name.find(name);
      if (found == by_name.end()) {
        return DataError("some of the folder's files lack the column `", name,
                         "`; export them alike");
      }
      part.origins.push_back(found->second);
    }
    if (origins.size() != names.size()) {
      return DataError(
          "some of the folder's files have more columns than the first; export "
          "them alike");
    }
    if (__builtin_add_overflow(rows_, part.file->rows(), &rows_)) {
      return DataError("the file is corrupt: it claims too many rows");
    }
    parts_.push_back(std::move(part));
    return absl::OkStatus();
  }

  std::optional<std::string> ConstantOf(const Part& part, size_t column) const {
    const std::optional<std::string>& text = part.origins[column].constant;
    if (text && !missing_[column].CoversText(*text) &&
        !missing_[column].CoversValue(ParseCell(*text, '.'))) {
      return text;
    }
    return std::nullopt;
  }

  absl::Status SettleKind(size_t column) {
    ColumnKind of_folders = ColumnKind::kNull;
    for (const Part& part : parts_) {
      if (const auto text = ConstantOf(part, column)) {
        const ColumnKind own = KindOfConstant(*text);
        of_folders = of_folders == ColumnKind::kNull || of_folders == own
                         ? own
                         : ColumnKind::kString;
      }
      const std::optional<int>& at = part.origins[column].position;
      if (!at || (part.file->rows() == 0 && rows_ > 0)) continue;
      RETURN_IF_ERROR(At({.file = part.name},
                         Widen(columns_[column], part.file->columns()[*at])));
    }
    return Widen(columns_[column], PlainSchema("", of_folders));
  }

  std::vector<Part> parts_;
  int64_t rows_ = 0;
  std::vector<ColumnSchema> columns_;
  std::vector<MissingCodes> missing_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TableFile>> OpenFolder(
    const DatasetOptions& options) {
  auto table = std::make_unique<FolderTable>();
  RETURN_IF_ERROR(table->Open(options));
  return table;
}

}  // namespace insitu
