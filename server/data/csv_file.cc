// A CSV file is read once to check it and settle its types, and again for each
// scan.
#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/base/errors.h"
#include "server/data/csv_cell.h"
#include "server/data/csv_layout.h"
#include "server/data/csv_reader.h"
#include "server/data/csv_types.h"
#include "server/data/missing_codes.h"
#include "server/data/problem.h"
#include "server/data/table_file.h"

namespace insitu {
namespace {

// What a pass over the whole file finds. Vectors are by position in a row.
struct Survey {
  int64_t rows = 0;
  std::vector<ColumnEvidence> evidence;
  // The line of the first cell that is text under either decimal mark, or 0.
  std::vector<int64_t> first_text_lines;
  bool name_recurs_as_cell = false;
  // A cell of the last row is a word such as "Total".
  bool ends_with_total_label = false;
};

// Identifiers such as P017 and P018 count as alike.
bool AlikeButForDigits(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, [](char x, char y) {
    return x == y || (absl::ascii_isdigit(x) && absl::ascii_isdigit(y));
  });
}

bool IsTotalLabel(std::string_view text) {
  constexpr std::array<std::string_view, 9> kLabels = {
      "total",  "totals", "grand total", "sum",  "summe",
      "gesamt", "totale", "totaal",      "somme"};
  absl::ConsumeSuffix(&text, ":");
  return std::ranges::any_of(kLabels, [&](std::string_view label) {
    return absl::EqualsIgnoreCase(text, label);
  });
}

absl::Status SurveyColumn(CsvReader& reader, int position,
                          const std::string& name, const MissingCodes& missing,
                          Survey& survey) {
  const std::vector<CsvCell>& cells = reader.Column(position);
  ColumnEvidence& evidence = survey.evidence[position];
  int64_t& first_text_line = survey.first_text_lines[position];
  for (int64_t row = 0; row < std::ssize(cells); ++row) {
    const std::string_view text = TrimSpaces(cells[row].text);
    if (text.empty()) continue;
    if (name.empty()) {
      return AtLine(
          reader.LineOfRow(row),
          DataError("column ", position + 1,
                    " has values but an empty name. Set `skip_rows` if a title "
                    "comes before the header; else name it, or give all names "
                    "in `columns` and drop the header with `skip_rows`"));
    }
    survey.name_recurs_as_cell |= AlikeButForDigits(text, name);
    evidence.Add(text, missing);
    if (first_text_line == 0 && evidence.Saw(CellType::kText, '.') &&
        evidence.Saw(CellType::kText, ',')) {
      first_text_line = reader.LineOfRow(row);
    }
  }
  survey.ends_with_total_label |= IsTotalLabel(cells.back().text);
  return absl::OkStatus();
}

absl::StatusOr<Survey> SurveyFile(CsvReader& reader, const CsvLayout& layout,
                                  const std::vector<MissingCodes>& missing,
                                  const StopToken& stop) {
  Survey survey;
  survey.evidence.resize(layout.width());
  survey.first_text_lines.resize(layout.width());
  for (int64_t rows_before = 0;;) {
    RETURN_IF_ERROR(stop.Check());
    ASSIGN_OR_RETURN(const int64_t rows,
                     reader.NextBlock(layout.delimiter, layout.width()));
    if (rows == 0) return survey;
    RETURN_IF_ERROR(reader.CheckBlock());
    survey.ends_with_total_label = false;
    for (int i = 0; i < layout.width(); ++i) {
      RETURN_IF_ERROR(
          SurveyColumn(reader, i, layout.names[i], missing[i], survey));
    }
    // With one column, a blank line is a missing cell unless no row follows.
    int64_t kept = rows;
    if (layout.width() == 1) {
      const std::vector<CsvCell>& cells = reader.Column(0);
      while (kept > 0 && cells[kept - 1].text.empty() &&
             !cells[kept - 1].quoted) {
        --kept;
      }
    }
    if (kept > 0) survey.rows = rows_before + kept;
    rows_before += rows;
  }
}

void ConvertTexts(const std::vector<CsvCell>& from, const MissingCodes& missing,
                  Cells& cells) {
  for (size_t row = 0; row < from.size(); ++row) {
    const std::string_view trimmed = TrimSpaces(from[row].text);
    if (trimmed.empty() || missing.CoversText(trimmed)) {
      cells.SetMissing(row);
    } else {
      cells.texts[row] = from[row].text;
    }
  }
}

absl::Status ConvertValues(const std::vector<CsvCell>& from, ColumnKind kind,
                           char decimal_mark, const MissingCodes& missing,
                           Cells& cells) {
  for (size_t row = 0; row < from.size(); ++row) {
    const std::string_view text = TrimSpaces(from[row].text);
    if (text.empty() || missing.CoversText(text)) {
      cells.SetMissing(row);
      continue;
    }
    CellValue value = ParseCell(text, decimal_mark);
    if (value.type == CellType::kUsualMissing || missing.CoversValue(value)) {
      cells.SetMissing(row);
      continue;
    }
    if (value.type == CellType::kText) return FileChangedError();
    if (kind == ColumnKind::kTimestamp && value.type == CellType::kDate) {
      value.integer *= kMicrosPerDay;
    }
    if (!cells.numbers.empty()) cells.numbers[row] = value.number;
    if (!cells.integers.empty()) cells.integers[row] = value.integer;
  }
  return absl::OkStatus();
}

class CsvFile final : public TableFile {
 public:
  CsvFile(DatasetOptions options, FileOpener opener)
      : options_(std::move(options)), opener_(std::move(opener)) {}

  absl::Status Open(const StopToken& stop) {
    if (!options_.decimal.empty() && options_.decimal != "." &&
        options_.decimal != ",") {
      return DataError("`decimal` must be \".\" or \",\"");
    }
    ASSIGN_OR_RETURN(layout_, FindLayout(options_, opener_));
    ASSIGN_OR_RETURN(missing_,
                     MissingCodes::ForColumns(options_, layout_.names));
    ASSIGN_OR_RETURN(const auto reader, OpenAtRows());
    ASSIGN_OR_RETURN(const Survey survey,
                     SurveyFile(*reader, layout_, missing_, stop));
    rows_ = survey.rows;
    if (options_.decimal.empty()) {
      ASSIGN_OR_RETURN(
          decimal_mark_,
          ChooseDecimalMark(survey.evidence, layout_.names, layout_.delimiter));
    } else {
      decimal_mark_ = options_.decimal[0];
    }
    RETURN_IF_ERROR(CheckRowsAreRecords(survey));
    SettleColumns(survey);
    return absl::OkStatus();
  }

  const std::vector<ColumnSchema>& columns() const override { return columns_; }
  int64_t rows() const override { return rows_; }

  std::string decimal_mark() const override {
    return mark_matters_ ? std::string(1, decimal_mark_) : "";
  }

  std::unique_ptr<TableFile> AsPartOf(
      const std::vector<ColumnSchema>& whole) const override {
    std::map<std::string_view, const ColumnSchema*> by_name;
    for (const ColumnSchema& column : whole) by_name[column.name] = &column;
    auto part = std::make_unique<CsvFile>(*this);
    for (ColumnSchema& own : part->columns_) {
      const ColumnSchema* wider = by_name[own.name];
      if (wider != nullptr && (wider->kind == ColumnKind::kString ||
                               (wider->kind == ColumnKind::kTimestamp &&
                                own.kind == ColumnKind::kDate))) {
        own = *wider;
      }
    }
    return part;
  }

  absl::StatusOr<std::unique_ptr<BatchReader>> Scan(
      std::vector<int> columns, const ScanOptions& /*options*/) const override {
    ASSIGN_OR_RETURN(auto reader, OpenAtRows());
    return std::make_unique<Batches>(*this, std::move(reader),
                                     std::move(columns));
  }

 private:
  class Batches final : public BatchReader {
   public:
    Batches(const CsvFile& file, std::unique_ptr<CsvReader> reader,
            std::vector<int> columns)
        : file_(file),
          reader_(std::move(reader)),
          columns_(std::move(columns)) {}

    absl::StatusOr<int64_t> Next(std::vector<Cells>& batch) override {
      ASSIGN_OR_RETURN(
          const int64_t rows,
          reader_->NextBlock(file_.layout_.delimiter, file_.layout_.width()));
      if (rows == 0) return FileChangedError();
      for (size_t i = 0; i < columns_.size(); ++i) {
        const ColumnKind kind = file_.columns_[columns_[i]].kind;
        const int position = file_.positions_[columns_[i]];
        const MissingCodes& missing = file_.missing_[position];
        const std::vector<CsvCell>& from = reader_->Column(position);
        batch[i].Reset(kind, rows);
        if (kind == ColumnKind::kString) {
          ConvertTexts(from, missing, batch[i]);
        } else {
          RETURN_IF_ERROR(ConvertValues(from, kind, file_.decimal_mark_,
                                        missing, batch[i]));
        }
      }
      return rows;
    }

   private:
    const CsvFile& file_;
    const std::unique_ptr<CsvReader> reader_;
    const std::vector<int> columns_;
  };

  absl::StatusOr<std::unique_ptr<CsvReader>> OpenAtRows() const {
    ASSIGN_OR_RETURN(auto reader, CsvReader::Open(opener_, options_.encoding));
    RETURN_IF_ERROR(reader->SkipLines(layout_.lines_before_rows));
    return reader;
  }

  // Refuses a first or last row that would pass for what it is not.
  absl::Status CheckRowsAreRecords(const Survey& survey) const {
    bool all_text = true;
    bool ends_with_sum = false;
    for (const ColumnEvidence& evidence : survey.evidence) {
      const ColumnKind kind = evidence.Kind(decimal_mark_);
      all_text &= kind == ColumnKind::kString || kind == ColumnKind::kNull;
      ends_with_sum |= evidence.EndsWithSum(decimal_mark_);
    }
    // A name above numbers shows that there is a header. Without that sign, a
    // name like a cell below it shows that there may be none.
    if (options_.columns.empty() && all_text && survey.name_recurs_as_cell) {
      return DataError(
          "the header looks like data: a name is like a cell of its column. "
          "If the header is repeated further down, delete the copies; else "
          "give the names in `columns`, and drop any header with `skip_rows`");
    }
    if (survey.ends_with_total_label && ends_with_sum) {
      return DataError("the file ends with a row of totals; delete that row");
    }
    return absl::OkStatus();
  }

  void SettleColumns(const Survey& survey) {
    for (int i = 0; i < layout_.width(); ++i) {
      const std::string& name = layout_.names[i];
      if (name.empty()) continue;
      columns_.push_back(survey.evidence[i].Schema(name, decimal_mark_));
      positions_.push_back(i);
      mark_matters_ |= survey.evidence[i].Needs(decimal_mark_) ||
                       survey.evidence[i].IsAmbiguous('.') ||
                       survey.evidence[i].IsAmbiguous(',');
      if (columns_.back().kind == ColumnKind::kString) {
        WarnOfDoubtfulText(name, survey.evidence[i],
                           survey.first_text_lines[i]);
      }
    }
  }

  void WarnOfDoubtfulText(const std::string& name,
                          const ColumnEvidence& evidence, int64_t line) const {
    if (!evidence.OnlyText(decimal_mark_)) {
      Warn(options_.path, line,
           absl::StrCat("column `", name,
                        "` is read as text, though some cells are numbers, "
                        "booleans or dates; if the others mean a missing "
                        "value, list them in `missing`"));
    } else if (evidence.Saw(CellType::kUsualMissing, decimal_mark_)) {
      Warn(options_.path, 0,
           absl::StrCat("the text column `", name,
                        "` has cells spelled like a missing value; they are "
                        "text unless `missing` lists them"));
    }
  }

  const DatasetOptions options_;
  const FileOpener opener_;
  CsvLayout layout_;
  // By position in a row.
  std::vector<MissingCodes> missing_;
  char decimal_mark_ = '.';
  bool mark_matters_ = false;
  int64_t rows_ = 0;
  std::vector<ColumnSchema> columns_;
  // Of each of `columns_`, in a row.
  std::vector<int> positions_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TableFile>> OpenCsv(
    const DatasetOptions& options, FileOpener opener, const StopToken& stop) {
  auto file = std::make_unique<CsvFile>(options, std::move(opener));
  RETURN_IF_ERROR(file->Open(stop));
  return file;
}

}  // namespace insitu
