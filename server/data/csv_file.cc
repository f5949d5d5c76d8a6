// A CSV file is read once to check it and settle its types, and again for each
// scan.
#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "common/base/errors.h"
#include "server/data/column_settings.h"
#include "server/data/csv_cell.h"
#include "server/data/csv_layout.h"
#include "server/data/csv_reader.h"
#include "server/data/csv_survey.h"
#include "server/data/csv_types.h"
#include "server/data/date_format.h"
#include "server/data/missing_codes.h"
#include "server/data/problem.h"
#include "server/data/table_file.h"

namespace insitu {
namespace {

// What `codes`, `dates` and `types` say of a column.
enum class Declared : uint8_t { kNothing, kNumber, kTimestamp, kOther };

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
    ASSIGN_OR_RETURN(names_, Renamed(options_, layout_.names));
    ASSIGN_OR_RETURN(missing_, MissingCodes::ForColumns(options_, names_));
    ASSIGN_OR_RETURN(const std::vector<Declared> declared, FindDeclared());
    std::vector<SurveyedColumn> surveyed;
    surveyed.reserve(names_.size());
    for (int i = 0; i < layout_.width(); ++i) {
      surveyed.push_back(
          {layout_.names[i], &missing_[i], declared[i] == Declared::kNumber});
    }
    ASSIGN_OR_RETURN(const auto reader, OpenAtRows());
    ASSIGN_OR_RETURN(const Survey survey,
                     SurveyFile(*reader, layout_, surveyed, stop));
    rows_ = survey.rows;
    RETURN_IF_ERROR(SettleDecimalMark(survey.evidence, declared));
    RETURN_IF_ERROR(CheckRowsAreRecords(survey));
    RETURN_IF_ERROR(CheckForNote(survey, declared));
    SettleColumns(survey, declared);
    return absl::OkStatus();
  }

  const std::vector<ColumnSchema>& columns() const override { return columns_; }
  int64_t rows() const override { return rows_; }

  std::vector<Finding> warnings() const override { return warnings_; }

  std::string layout() const override {
    return absl::StrCat("CSV, delimiter ",
                        layout_.delimiter == '\t'
                            ? "tab"
                            : std::string{'"', layout_.delimiter, '"'},
                        ", decimal ", decimal_mark_ == ',' ? "comma" : "point",
                        ", data from line ", layout_.lines_before_rows + 1);
  }

  std::vector<Place> Locate(const std::vector<int64_t>& rows) const override {
    std::vector<Place> places(rows.size());
    const auto reader = OpenAtRows();
    size_t next = 0;
    for (int64_t first = 0; reader.ok() && next < rows.size();) {
      const int64_t count =
          (*reader)->NextBlock(layout_.delimiter, layout_.width()).value_or(0);
      if (count == 0) break;
      for (; next < rows.size() && rows[next] < first + count; ++next) {
        places[next].line = (*reader)->LineOfRow(rows[next] - first);
      }
      first += count;
    }
    return places;
  }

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
    if (options_.columns.empty() && all_text &&
        survey.recurring_name_line > 0) {
      return AtLine(
          survey.recurring_name_line,
          DataError(
              "the header looks like data: a name is like a cell of its "
              "column. "
              "If the header is repeated further down, delete the copies; else "
              "give the names in `columns`, and drop any header with "
              "`skip_rows`"));
    }
    // It could as well be one column whose cells hold the delimiter.
    if (layout_.has_title && all_text) {
      return DataError(
          "the first line is either a title or the header; set `skip_rows` to "
          "drop a title, or else `delimiter`");
    }
    if (survey.ends_with_total_label && ends_with_sum) {
      return At(
          Locate({rows_ - 1})[0],
          DataError("the file ends with a row of totals; delete that row"));
    }
    return absl::OkStatus();
  }

  // A spreadsheet pads a note below the table with empty cells. It could be a
  // record if its column has other such cells, or is declared to hold words.
  absl::Status CheckForNote(const Survey& survey,
                            const std::vector<Declared>& declared) {
    if (!options_.columns.empty() || survey.last_full_row < 0 ||
        survey.last_sentence_row <= survey.last_full_row) {
      return absl::OkStatus();
    }
    constexpr std::string_view kNote =
        "the file ends with what looks like a note: words in the first column "
        "alone. ";
    if (survey.first_sentence_row > survey.last_full_row &&
        declared[survey.first_named] != Declared::kOther) {
      return At(Locate({survey.first_sentence_row})[0],
                DataError(kNote,
                          "Delete it; if it is a record, declare that column "
                          "text in `types`"));
    }
    warnings_.push_back(
        {Locate({survey.last_sentence_row})[0],
         absl::StrCat(kNote, "It counts as a record unless it is deleted")});
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Declared>> FindDeclared() const {
    ASSIGN_OR_RETURN(const auto codes,
                     ByColumn(names_, "codes", options_.codes));
    ASSIGN_OR_RETURN(const auto dates,
                     ByColumn(names_, "dates", options_.dates));
    ASSIGN_OR_RETURN(const auto types,
                     ByColumn(names_, "types", options_.types));
    std::vector<Declared> declared(names_.size(), Declared::kNothing);
    for (size_t i = 0; i < names_.size(); ++i) {
      if (codes[i] != nullptr || dates[i] != nullptr) {
        declared[i] = Declared::kOther;
      } else if (types[i] == nullptr) {
        continue;
      } else if (*types[i] == ColumnKind::kTimestamp) {
        declared[i] = Declared::kTimestamp;
      } else {
        const bool numeric = *types[i] == ColumnKind::kInteger ||
                             *types[i] == ColumnKind::kFloat;
        declared[i] = numeric ? Declared::kNumber : Declared::kOther;
      }
    }
    return declared;
  }

  absl::Status SettleDecimalMark(std::vector<ColumnEvidence> evidence,
                                 const std::vector<Declared>& declared) {
    // A diagnosis such as 250.10 says nothing about the file's numbers.
    for (size_t i = 0; i < evidence.size(); ++i) {
      if (declared[i] == Declared::kOther) evidence[i] = {};
    }
    if (options_.decimal.empty()) {
      ASSIGN_OR_RETURN(decimal_mark_,
                       ChooseDecimalMark(evidence, names_, layout_.delimiter));
    } else {
      decimal_mark_ = options_.decimal[0];
    }
    mark_matters_ = std::ranges::any_of(evidence, [&](const auto& column) {
      return column.Needs(decimal_mark_) || column.IsAmbiguous('.') ||
             column.IsAmbiguous(',');
    });
    return absl::OkStatus();
  }

  void SettleColumns(const Survey& survey,
                     const std::vector<Declared>& declared) {
    if (survey.has_row_index) {
      warnings_.push_back(
          {.text = "column 1 has whole numbers and no name, and is left out as "
                   "a row index; name it to have it read"});
    }
    const char other_mark = decimal_mark_ == ',' ? '.' : ',';
    for (int i = 0; i < layout_.width(); ++i) {
      if (names_[i].empty()) continue;
      const ColumnEvidence& evidence = survey.evidence[i];
      ColumnSchema& column =
          columns_.emplace_back(evidence.Schema(names_[i], decimal_mark_));
      positions_.push_back(i);
      if (options_.decimal.empty() && declared[i] != Declared::kOther &&
          evidence.IsAmbiguous(other_mark)) {
        warnings_.push_back(
            {.text = absl::StrCat(
                 "in column `", names_[i], "`, ",
                 other_mark == '.' ? "points" : "commas",
                 " are read as separators of thousands, because of the file's "
                 "other numbers; set `decimal` to confirm it")});
      }
      if (declared[i] == Declared::kNothing) {
        if (column.kind == ColumnKind::kString) WarnOfDoubtfulText(survey, i);
      } else if (!evidence.IsEmpty() &&
                 (declared[i] != Declared::kTimestamp ||
                  column.kind != ColumnKind::kTimestamp)) {
        column = PlainSchema(names_[i], ColumnKind::kString);
      }
    }
  }

  void WarnOfDoubtfulText(const Survey& survey, int position) {
    const ColumnEvidence& evidence = survey.evidence[position];
    const auto warn = [&](int64_t line, const auto&... parts) {
      warnings_.push_back({{.line = line},
                           absl::StrCat("column `", names_[position],
                                        "` is read as text, ", parts...)});
    };
    const int64_t line = survey.first_text_lines[position];
    const std::string formats = LikelyDateFormats(survey.first_texts[position]);
    if (!formats.empty()) {
      warn(line, "though it may hold dates; if so, give their format in ",
           "`dates`, such as ", formats);
    } else if (!evidence.OnlyText(decimal_mark_)) {
      warn(line,
           "though some cells are numbers, booleans or dates; if the others "
           "mean a missing value, list them in `missing`, or else declare its "
           "type in `types`");
    } else if (evidence.Saw(CellType::kUsualMissing, decimal_mark_)) {
      warn(0,
           "and has cells spelled like a missing value; they are text unless "
           "`missing` lists them");
    }
  }

  const DatasetOptions options_;
  const FileOpener opener_;
  CsvLayout layout_;
  // By position in a row.
  std::vector<std::string> names_;
  std::vector<MissingCodes> missing_;
  char decimal_mark_ = '.';
  bool mark_matters_ = false;
  int64_t rows_ = 0;
  std::vector<ColumnSchema> columns_;
  // Of each of `columns_`, in a row.
  std::vector<int> positions_;
  std::vector<Finding> warnings_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TableFile>> OpenCsv(
    const DatasetOptions& options, FileOpener opener, const StopToken& stop) {
  auto file = std::make_unique<CsvFile>(options, std::move(opener));
  RETURN_IF_ERROR(file->Open(stop));
  return file;
}

}  // namespace insitu
