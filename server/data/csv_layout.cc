#include "server/data/csv_layout.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/types/span.h"
#include "common/base/errors.h"
#include "common/types/column_spelling.h"
#include "server/data/column_settings.h"
#include "server/data/csv_cell.h"
#include "server/data/csv_reader.h"
#include "server/data/date_format.h"
#include "server/data/problem.h"

namespace insitu {
namespace {

constexpr std::string_view kUsualDelimiters = ",;\t|";
constexpr size_t kMaxColumns = 1'000'000;
constexpr size_t kSampleRecords = 32;
constexpr size_t kSampleBytes = 256 << 10;
constexpr size_t kMaxSampleBytes = 32 << 20;

std::optional<char> AsDelimiter(std::string_view text) {
  if (text == "tab" || text == "\\t") return '\t';
  if (text.size() != 1 || !absl::ascii_isascii(text[0]) ||
      absl::ascii_isalnum(text[0]) || absl::StrContains("\"\r\n", text[0])) {
    return std::nullopt;
  }
  return text[0];
}

// Of a first line such as "sep=;", which spreadsheets write and obey.
std::optional<char> AnnouncedDelimiter(std::string_view text) {
  absl::ConsumePrefix(&text, "\"");
  if (!absl::StartsWithIgnoreCase(text, "sep=")) return std::nullopt;
  return AsDelimiter(text.substr(4, 1));
}

// Enough for the header and the first row, if the file has them.
absl::StatusOr<std::string_view> PeekSample(CsvReader& reader,
                                            size_t unit_rows) {
  for (size_t bytes = kSampleBytes;; bytes *= 2) {
    ASSIGN_OR_RETURN(const std::string_view text, reader.Peek(bytes));
    if (text.size() < bytes || bytes >= kMaxSampleBytes ||
        SplitRecords(text, ',', 2 + unit_rows).size() == 2 + unit_rows) {
      return text;
    }
  }
}

// Not counting empty cells at the end.
size_t UsedWidth(const CsvRecord& record) {
  size_t width = record.cells.size();
  while (width > 0 && record.cells[width - 1].empty()) --width;
  return width;
}

bool Fits(const CsvRecord& record, size_t width) {
  return UsedWidth(record) <= width && width <= record.cells.size();
}

// The one usual delimiter that splits all records alike. Failing that, the one
// that leads to the most useful error.
absl::StatusOr<char> GuessDelimiter(std::string_view sample,
                                    size_t declared_width) {
  std::string fitting;
  char likeliest = ',';
  size_t most_split = 0;
  for (const char delimiter : kUsualDelimiters) {
    const std::vector<CsvRecord> records =
        SplitRecords(sample, delimiter, kSampleRecords);
    if (records.empty()) continue;
    const size_t width =
        declared_width > 0 ? declared_width : UsedWidth(records[0]);
    size_t split = 0;
    bool fits = records[0].cells.size() > 1;
    for (const CsvRecord& record : records) {
      split += record.cells.size() > 1 ? 1 : 0;
      fits = fits && (Fits(record, width) ||
                      record.cells.size() == records[0].cells.size());
    }
    if (fits && (declared_width == 0 || Fits(records[0], width))) {
      fitting += delimiter;
    }
    // A rare semicolon in a single column of text is not a delimiter.
    const bool plausible =
        records[0].cells.size() > 1 || 2 * split >= records.size();
    if (plausible && split > most_split) {
      most_split = split;
      likeliest = delimiter;
    }
  }
  if (fitting.size() > 1) {
    return DataError(
        "the delimiter is ambiguous: more than one of comma, semicolon, tab "
        "and pipe fits the file; set `delimiter`");
  }
  return fitting.empty() ? likeliest : fitting[0];
}

// Numbers, dates in any order, times, telephone numbers, e-mail addresses,
// booleans and marks of a missing cell.
bool LooksLikeData(std::string_view name) {
  const auto has = [&](auto test) { return std::ranges::any_of(name, test); };
  const auto is_letter = [](char c) {
    return absl::ascii_isalpha(c) || !absl::ascii_isascii(c);
  };
  const size_t at_sign = name.find('@');
  if (at_sign != std::string_view::npos && !absl::StrContains(name, ' ') &&
      absl::StrContains(name.substr(at_sign), '.')) {
    return true;
  }
  const CellType type = ParseCell(name, '.').type;
  if (!has(absl::ascii_isdigit)) {
    // Na is sodium.
    return type == CellType::kBool || name == "?" ||
           (type == CellType::kUsualMissing && name != "Na" && name != "na");
  }
  return type != CellType::kText || !has(is_letter);
}

// Names are sent to analysts, so a first row in doubt is refused.
absl::Status CheckHeader(const std::vector<std::string>& names,
                         const DatasetOptions& options) {
  for (const std::string& name : names) RETURN_IF_ERROR(CheckUtf8(name));
  // A single name may be a whole row with a delimiter that was not tried.
  const std::vector<std::string> parts =
      names.size() == 1 ? absl::StrSplit(names[0], absl::ByAnyChar(" :^~"))
                        : names;
  const auto missing = options.missing.find("*");
  const auto is_missing = [&](const std::string& name) {
    return !name.empty() && missing != options.missing.end() &&
           std::ranges::count(missing->second, name) > 0;
  };
  if (std::ranges::any_of(parts, LooksLikeData) ||
      std::ranges::any_of(names, is_missing)) {
    return DataError(
        "the header looks like data. If the file has no header, give the names "
        "in `columns`; if it has one, give them there too and drop it with "
        "`skip_rows`");
  }
  return CheckDistinct(
      names,
      "rename one, or give all names in `columns` and drop the header "
      "with `skip_rows`");
}

absl::Status CheckDeclaredNames(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (name.empty() || !CheckUtf8(name).ok()) {
      return DataError("a name in `columns` is empty or not valid UTF-8");
    }
  }
  return CheckDistinct(names, "change one in `columns`");
}

// With `columns`, a header would become a row, and every column text.
bool RepeatsNames(const CsvRecord& record,
                  const std::vector<std::string>& names) {
  return std::equal(names.begin(), names.end(), record.cells.begin(),
                    [](std::string_view name, std::string_view cell) {
                      return absl::EqualsIgnoreCase(name, cell);
                    });
}

absl::Status UseDeclaredNames(const std::vector<std::string>& names,
                              const std::vector<CsvRecord>& records,
                              CsvLayout& layout) {
  RETURN_IF_ERROR(CheckDeclaredNames(names));
  layout.names = names;
  const CsvRecord& first = records[0];
  const int64_t line = layout.lines_before_rows + first.lines;
  if (!Fits(first, names.size())) {
    return AtLine(
        line, DataError("`columns` has ", names.size(),
                        " names, and the first row another number of "
                        "cells; check `columns`, `delimiter`, `skip_rows`"));
  }
  if (RepeatsNames(first, names)) {
    return AtLine(line, DataError("the file has a header as well as `columns`; "
                                  "drop it with `skip_rows`"));
  }
  layout.names.resize(first.cells.size());
  return absl::OkStatus();
}

// A number, also with leading zeros, a boolean, or a date in a usual order.
bool IsValue(std::string_view cell) {
  const std::string plain = WithoutLeadingZeros(cell);
  return std::ranges::any_of(std::string_view(".,"),
                             [&](char mark) {
                               const CellType type =
                                   ParseCell(plain, mark).type;
                               return type != CellType::kText &&
                                      type != CellType::kUsualMissing;
                             }) ||
         !LikelyDateFormats(cell).empty();
}

// Whether `types` or `codes` expect words in a column. Their faults are
// reported later.
std::vector<bool> FindColumnsOfWords(const std::vector<std::string>& header,
                                     const DatasetOptions& options) {
  const std::vector<std::string> names =
      Renamed(options, header).value_or(header);
  std::vector<bool> has_words(names.size());
  const auto mark = [&](const std::string& key) {
    if (const auto at = FindSpelling(names, key)) has_words[*at] = true;
  };
  for (const auto& [key, codes] : options.codes) mark(key);
  for (const auto& [key, kind] : options.types) {
    if (kind == ColumnKind::kString) mark(key);
  }
  return has_words;
}

// Whether the first of `rows` has no values, and above columns of values
// words of two kinds, one in brackets, or all the words that it has.
bool StartsWithUnits(const CsvRecord& header, absl::Span<const CsvRecord> rows,
                     const DatasetOptions& options) {
  const auto is_missing = [&](const std::string& cell) {
    return cell.empty() ||
           ParseCell(cell, '.').type == CellType::kUsualMissing ||
           std::ranges::any_of(options.missing, [&](const auto& column) {
             return std::ranges::count(column.second, cell) > 0;
           });
  };
  if (rows.empty() || std::ranges::any_of(rows[0].cells, IsValue)) return false;
  const std::vector<bool> has_words = FindColumnsOfWords(header.cells, options);
  std::set<std::string_view> units;
  bool has_other_words = false;
  for (size_t i = 0; i < rows[0].cells.size(); ++i) {
    const std::string& cell = rows[0].cells[i];
    if (is_missing(cell)) continue;
    size_t values = 0;
    size_t others = 0;
    for (const CsvRecord& row : rows.subspan(1)) {
      if (i >= row.cells.size() || is_missing(row.cells[i])) continue;
      ++(IsValue(row.cells[i]) ? values : others);
    }
    if (values == 0 || others > 0 || (i < has_words.size() && has_words[i])) {
      has_other_words = true;
      continue;
    }
    if (cell.starts_with('(') || cell.starts_with('[')) return true;
    units.insert(cell);
  }
  return units.size() > (has_other_words || rows[0].cells.size() == 1 ? 1 : 0);
}

// `records` start with the header. Their lines count from
// `layout.lines_before_rows`.
absl::Status UseHeader(absl::Span<const CsvRecord> records,
                       const DatasetOptions& options, CsvLayout& layout) {
  const CsvRecord& header = records[0];
  const size_t last_above =
      std::min<size_t>(options.unit_rows, records.size() - 1);
  const absl::Span<const CsvRecord> rows = records.subspan(last_above + 1);
  const CsvRecord& first = rows.empty() ? header : rows[0];
  const int64_t skipped = layout.lines_before_rows;
  layout.lines_before_rows += records[last_above].lines;
  // A title gets this error, whatever it looks like.
  if (first.cells.size() != header.cells.size() &&
      !Fits(first, UsedWidth(header))) {
    return RaggedFileError(skipped + first.lines);
  }
  if (const absl::Status valid = CheckHeader(header.cells, options);
      !valid.ok()) {
    return AtLine(skipped + header.lines, valid);
  }
  for (const CsvRecord& units : records.subspan(1, last_above)) {
    if (std::ranges::none_of(units.cells, IsValue)) continue;
    return AtLine(skipped + units.lines,
                  DataError("`unit_rows` would drop a row with numbers or "
                            "dates; lower it, or give the names in `columns` "
                            "and set `skip_rows`"));
  }
  // With a name missing, the header is more likely a title over groups of
  // columns, which the survey reports. A row index has no name in either row.
  const bool has_index = header.cells[0].empty() && first.cells[0].empty();
  const bool is_named = std::none_of(header.cells.begin() + (has_index ? 1 : 0),
                                     header.cells.begin() + UsedWidth(header),
                                     std::mem_fn(&std::string::empty));
  if (is_named && StartsWithUnits(header, rows, options)) {
    return AtLine(skipped + first.lines,
                  DataError("the row below the header looks like units: it has "
                            "words above columns of numbers. If it is, set "
                            "`unit_rows: ",
                            last_above + 1,
                            "`; if they mean a "
                            "missing value, list them in `missing`"));
  }
  layout.names = header.cells;
  layout.names.resize(first.cells.size());
  return absl::OkStatus();
}

// How many records are a title: they have at most half the cells of a header
// below them, which all further records fit.
size_t CountTitles(const std::vector<CsvRecord>& records) {
  size_t widest = 0;
  for (size_t i = 1; i + 1 < records.size(); ++i) {
    widest = std::max(widest, UsedWidth(records[i - 1]));
    const size_t width = UsedWidth(records[i]);
    if (width < 2 * widest) continue;
    if (std::all_of(records.begin() + i, records.end(),
                    [&](const CsvRecord& row) { return Fits(row, width); })) {
      return i;
    }
  }
  return 0;
}

// The layout of a file with a title, if just one of the delimiters shows one.
// Otherwise `untitled`.
absl::StatusOr<CsvLayout> FindLayoutBelowTitle(
    std::string_view sample, std::string_view delimiters, int64_t skipped,
    const DatasetOptions& options, absl::StatusOr<CsvLayout> untitled) {
  std::vector<absl::StatusOr<CsvLayout>> found;
  for (const char delimiter : delimiters) {
    const std::vector<CsvRecord> records =
        SplitRecords(sample, delimiter, kSampleRecords);
    const size_t titles = CountTitles(records);
    if (titles == 0 || !CheckHeader(records[titles].cells, options).ok())
      continue;
    CsvLayout layout = {skipped, delimiter, {}, /*has_title=*/true};
    const absl::Status valid = UseHeader(
        absl::MakeConstSpan(records).subspan(titles), options, layout);
    found.push_back(valid.ok() ? absl::StatusOr<CsvLayout>(layout) : valid);
  }
  return found.size() == 1 ? found[0] : std::move(untitled);
}

// Takes the first record for the header, or for a row if `columns` is set.
absl::StatusOr<CsvLayout> FindLayoutAtTop(std::string_view sample,
                                          std::optional<char> delimiter,
                                          int64_t skipped,
                                          const DatasetOptions& options) {
  CsvLayout layout{.lines_before_rows = skipped};
  if (delimiter) {
    layout.delimiter = *delimiter;
  } else {
    ASSIGN_OR_RETURN(layout.delimiter,
                     GuessDelimiter(sample, options.columns.size()));
  }
  const std::vector<CsvRecord> records =
      SplitRecords(sample, layout.delimiter, kSampleRecords);
  if (records.empty() && absl::StrContains(sample, '"')) {
    return UnclosedQuoteError(layout.lines_before_rows + 1);
  }
  if (records.empty()) {
    return DataError("the file is empty",
                     options.skip_rows > 0 ? " after `skip_rows`" : "",
                     "; check `path`, or export it again");
  }
  if (std::ranges::any_of(records, [](const CsvRecord& record) {
        return record.cells.size() > kMaxColumns;
      })) {
    return DataError("the file has over ", kMaxColumns,
                     " columns; check `delimiter`");
  }
  RETURN_IF_ERROR(options.columns.empty()
                      ? UseHeader(records, options, layout)
                      : UseDeclaredNames(options.columns, records, layout));
  return layout;
}

}  // namespace

absl::StatusOr<CsvLayout> FindLayout(const DatasetOptions& options,
                                     const FileOpener& opener) {
  std::optional<char> delimiter = AsDelimiter(options.delimiter);
  if (!delimiter && !options.delimiter.empty()) {
    return DataError("`delimiter` must be one punctuation mark, or `tab`");
  }
  if (options.skip_rows < 0) return DataError("`skip_rows` cannot be negative");
  if (options.unit_rows < 0 || options.unit_rows > kMaxUnitRows ||
      (options.unit_rows > 0 && !options.columns.empty())) {
    return DataError("`unit_rows` must be from 0 to ", kMaxUnitRows,
                     ", and needs a header; with `columns`, set `skip_rows`");
  }
  int64_t skipped = options.skip_rows;
  ASSIGN_OR_RETURN(const auto reader,
                   CsvReader::Open(opener, options.encoding));
  RETURN_IF_ERROR(reader->SkipLines(options.skip_rows));
  ASSIGN_OR_RETURN(std::string_view sample,
                   PeekSample(*reader, options.unit_rows));
  if (const std::optional<char> announced = AnnouncedDelimiter(sample)) {
    delimiter = delimiter.value_or(*announced);
    ++skipped;
    RETURN_IF_ERROR(reader->SkipLines(1));
    ASSIGN_OR_RETURN(sample, PeekSample(*reader, options.unit_rows));
  }
  absl::StatusOr<CsvLayout> layout =
      FindLayoutAtTop(sample, delimiter, skipped, options);
  // A spreadsheet pads a title with empty cells. Without a header, a short row
  // at the top could be data.
  if (!options.columns.empty() ||
      (layout.ok() && !layout->names.back().empty())) {
    return layout;
  }
  return FindLayoutBelowTitle(
      sample, delimiter ? std::string_view(&*delimiter, 1) : kUsualDelimiters,
      skipped, options, std::move(layout));
}

}  // namespace insitu
