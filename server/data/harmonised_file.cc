#include "server/data/harmonised_file.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "common/base/errors.h"
#include "common/types/column_kinds.h"
#include "common/types/column_spelling.h"
#include "server/data/cell_converter.h"
#include "server/data/column_settings.h"
#include "server/data/csv_types.h"

namespace insitu {
namespace {

constexpr size_t kFaultsPerColumn = 5;

bool ChangesCells(const ColumnSchema& stored, const ColumnRules& rules) {
  if (rules.codes != nullptr) return true;
  // A format is for cells that the file does not store as dates already.
  if (rules.date_format != nullptr && !IsInstant(stored.kind)) return true;
  return rules.type != nullptr && *rules.type != stored.kind;
}

class HarmonisedFile final : public TableFile {
 public:
  explicit HarmonisedFile(std::unique_ptr<TableFile> file)
      : file_(std::move(file)),
        columns_(file_->columns()),
        steps_(columns_.size()),
        warnings_(file_->warnings()) {}

  absl::Status Plan(const DatasetOptions& options) {
    const std::vector<std::string> names = NamesOf(columns_);
    ASSIGN_OR_RETURN(const auto codes, ByColumn(names, "codes", options.codes));
    ASSIGN_OR_RETURN(const auto dates, ByColumn(names, "dates", options.dates));
    ASSIGN_OR_RETURN(const auto types, ByColumn(names, "types", options.types));
    ASSIGN_OR_RETURN(const auto units, ByColumn(names, "units", options.units));
    ASSIGN_OR_RETURN(const auto missing,
                     MissingCodes::ForColumns(options, names));
    const std::string mark =
        options.decimal.empty() ? file_->decimal_mark() : options.decimal;
    std::optional<char> decimal_mark;
    if (!mark.empty()) decimal_mark = mark[0];
    for (size_t i = 0; i < names.size(); ++i) {
      ColumnRules rules = {codes[i], dates[i], types[i]};
      if (ChangesCells(columns_[i], rules)) {
        if (IsInstant(columns_[i].kind)) rules.date_format = nullptr;
        RETURN_IF_ERROR(PlanConversion(i, rules, missing[i], decimal_mark));
      }
      if (units[i] != nullptr) {
        RETURN_IF_ERROR(PlanUnit(i, *units[i]));
      }
    }
    return absl::OkStatus();
  }

  absl::Status FindFaults(std::vector<Finding>& faults) const {
    std::vector<int> checked;
    for (int i = 0; i < std::ssize(steps_); ++i) {
      if (steps_[i].converter) checked.push_back(i);
    }
    if (checked.empty()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const auto reader, file_->Scan(checked, {}));
    std::vector<Cells> batch(checked.size());
    Cells converted;
    std::vector<size_t> counts(checked.size());
    std::vector<std::pair<int64_t, int>> found;  // Rows, with their columns.
    for (int64_t first = 0; first < rows();) {
      ASSIGN_OR_RETURN(const int64_t count, reader->Next(batch));
      for (size_t i = 0; i < checked.size(); ++i) {
        std::vector<size_t> faulty;
        steps_[checked[i]].converter->Convert(batch[i], converted, faulty);
        for (const size_t row : faulty) {
          if (++counts[i] > kFaultsPerColumn) break;
          found.emplace_back(first + row, checked[i]);
        }
      }
      first += count;
    }
    std::ranges::sort(found);
    std::vector<int64_t> faulty_rows;
    faulty_rows.reserve(found.size());
    for (const auto& [row, column] : found) faulty_rows.push_back(row);
    const std::vector<Place> places = file_->Locate(faulty_rows);
    for (size_t i = 0; i < found.size(); ++i) {
      const absl::Status fault = steps_[found[i].second].converter->Fault();
      faults.push_back({places[i], std::string(fault.message())});
    }
    return absl::OkStatus();
  }

  const std::vector<ColumnSchema>& columns() const override { return columns_; }
  int64_t rows() const override { return file_->rows(); }
  std::vector<Finding> warnings() const override { return warnings_; }
  std::string layout() const override { return file_->layout(); }

  absl::StatusOr<std::unique_ptr<BatchReader>> Scan(
      std::vector<int> columns, const ScanOptions& options) const override {
    std::vector<const Steps*> steps;
    steps.reserve(columns.size());
    for (const int i : columns) steps.push_back(&steps_[i]);
    ASSIGN_OR_RETURN(auto reader, file_->Scan(std::move(columns), options));
    return std::make_unique<Batches>(std::move(reader), std::move(steps));
  }

 private:
  struct Steps {
    std::optional<CellConverter> converter;
    std::optional<Unit> unit;
  };

  class Batches final : public BatchReader {
   public:
    Batches(std::unique_ptr<BatchReader> reader,
            std::vector<const Steps*> steps)
        : reader_(std::move(reader)), steps_(std::move(steps)) {}

    absl::StatusOr<int64_t> Next(std::vector<Cells>& batch) override {
      ASSIGN_OR_RETURN(const int64_t rows, reader_->Next(batch));
      for (size_t i = 0; i < steps_.size(); ++i) {
        const auto& [converter, unit] = *steps_[i];
        if (converter) {
          std::vector<size_t> faults;
          converter->Convert(batch[i], spare_, faults);
          if (!faults.empty()) return converter->Fault();
          std::swap(batch[i], spare_);
        }
        if (!unit) continue;
        for (double& number : batch[i].numbers) {
          number = number * unit->scale + unit->offset;
        }
      }
      return rows;
    }

   private:
    const std::unique_ptr<BatchReader> reader_;
    const std::vector<const Steps*> steps_;
    Cells spare_;
  };

  absl::Status PlanConversion(size_t i, const ColumnRules& rules,
                              const MissingCodes& missing,
                              std::optional<char> decimal_mark) {
    ColumnSchema& column = columns_[i];
    if (column.kind == ColumnKind::kUnsupported) {
      return DataError("column `", column.name, "` holds ",
                       ContentOf(column.kind),
                       "; take it out of `codes`, `dates` and `types`");
    }
    ASSIGN_OR_RETURN(
        CellConverter converter,
        CellConverter::Create(column, rules, missing, decimal_mark));
    // A column without values goes with any other site's.
    if (column.kind == ColumnKind::kNull) return absl::OkStatus();
    column = steps_[i].converter.emplace(std::move(converter)).schema();
    if (rules.date_format != nullptr &&
        absl::StrContains(*rules.date_format, "%y")) {
      warnings_.push_back(
          {.text = absl::StrCat("the years of column `", column.name,
                                "` have two digits, and are read as 1969 to "
                                "2068; export earlier ones with four")});
    }
    return absl::OkStatus();
  }

  absl::Status PlanUnit(size_t i, const Unit& unit) {
    ColumnSchema& column = columns_[i];
    if (column.kind == ColumnKind::kNull) return absl::OkStatus();
    if (column.kind != ColumnKind::kInteger &&
        column.kind != ColumnKind::kFloat) {
      return DataError("`units` needs numbers, and column `", column.name,
                       "` holds ", ContentOf(column.kind),
                       "; declare it a number in `types` to have the cells at "
                       "fault listed, or list them in `missing`");
    }
    steps_[i].unit = unit;
    column = PlainSchema(column.name, ColumnKind::kFloat);
    return absl::OkStatus();
  }

  const std::unique_ptr<TableFile> file_;
  std::vector<ColumnSchema> columns_;
  std::vector<Steps> steps_;
  std::vector<Finding> warnings_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TableFile>> Harmonise(
    const DatasetOptions& options, std::unique_ptr<TableFile> file,
    std::vector<Finding>& faults) {
  auto harmonised = std::make_unique<HarmonisedFile>(std::move(file));
  RETURN_IF_ERROR(harmonised->Plan(options));
  RETURN_IF_ERROR(harmonised->FindFaults(faults));
  return harmonised;
}

}  // namespace insitu
