#include "server/data/csv_reader.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "arrow/csv/parser.h"
#include "arrow/memory_pool.h"
#include "arrow/util/utf8.h"
#include "common/base/errors.h"
#include "common/types/tensor.h"
#include "server/data/csv_cell.h"
#include "server/data/problem.h"

namespace insitu {
namespace {

constexpr size_t kBlockBytes = 256 << 10;
constexpr size_t kMaxRowBytes = 16 << 20;
constexpr int kMaxBlockCells = 1 << 17;
constexpr size_t kMaxRaggedLines = 10;

std::unique_ptr<arrow::csv::BlockParser> MakeParser(
    arrow::csv::ParseOptions options, char delimiter, int width, int max_rows) {
  options.delimiter = delimiter;
  options.newlines_in_values = true;
  return std::make_unique<arrow::csv::BlockParser>(arrow::system_memory_pool(),
                                                   std::move(options), width,
                                                   /*first_row=*/-1, max_rows);
}

CsvCell MakeCell(const uint8_t* data, uint32_t size, bool quoted) {
  std::string_view text(reinterpret_cast<const char*>(data), size);
  if (quoted) return {text, true};
  text = TrimSpaces(text);
  // The parser does not see quotes that come after a space.
  if (text.size() > 1 && text.front() == '"' && text.back() == '"') {
    return {text.substr(1, text.size() - 2), true};
  }
  return {text, false};
}

int64_t Count(std::string_view text, char c) {
  int64_t count = 0;
  for (size_t at = text.find(c); at != std::string_view::npos;
       at = text.find(c, at + 1)) {
    ++count;
  }
  return count;
}

// Lines end with LF, CRLF or CR.
int64_t CountLineEnds(std::string_view text) {
  int64_t count = Count(text, '\n');
  for (size_t at = text.find('\r'); at != std::string_view::npos;
       at = text.find('\r', at + 1)) {
    if (!text.substr(at + 1).starts_with('\n')) ++count;
  }
  return count;
}

bool IsBlank(std::string_view row, char delimiter) {
  return std::ranges::all_of(row, [&](char c) {
    // DOS programs end a file with Ctrl-Z.
    return c == delimiter || c == ' ' || c == '\t' || c == '\x1a';
  });
}

}  // namespace

std::vector<CsvRecord> SplitRecords(std::string_view text, char delimiter,
                                    size_t limit) {
  std::vector<CsvRecord> records;
  int64_t lines = 0;
  while (records.size() < limit) {
    const auto parser = MakeParser({}, delimiter, /*width=*/-1, /*max_rows=*/1);
    uint32_t size = 0;
    if (!parser->Parse(text, &size).ok() || size == 0) break;
    lines += CountLineEnds(text.substr(0, size));
    text.remove_prefix(size);
    if (parser->num_rows() == 0) continue;
    CsvRecord record{.lines = lines};
    ARROW_UNUSED(parser->VisitLastRow([&](auto... cell) {
      record.cells.emplace_back(TrimSpaces(MakeCell(cell...).text));
      return arrow::Status::OK();
    }));
    if (!std::ranges::all_of(record.cells, &std::string::empty)) {
      records.push_back(std::move(record));
    }
  }
  return records;
}

absl::Status CheckUtf8(std::string_view text) {
  arrow::util::InitializeUTF8();
  if (arrow::util::ValidateUTF8(text)) return absl::OkStatus();
  return DataError(
      "the file is not valid UTF-8; set `encoding`, to Windows-1252 for "
      "example");
}

absl::Status UnclosedQuoteError(int64_t line) {
  return AtLine(
      line, DataError("a quote is not closed where its cell ends, or a row is "
                      "longer than 16 MiB; close the quote, and double any "
                      "quote inside a cell"));
}

absl::Status RaggedFileError(int64_t line) {
  return AtLine(
      line, DataError("the file is ragged: its rows do not all have the same "
                      "number of cells. Mend the row that the site's log "
                      "names, or set `skip_rows` if a title comes before the "
                      "header, or `delimiter`"));
}

CsvReader::CsvReader(std::unique_ptr<TextStream> stream)
    : stream_(std::move(stream)) {}

CsvReader::~CsvReader() = default;

absl::StatusOr<std::unique_ptr<CsvReader>> CsvReader::Open(
    const FileOpener& opener, const std::string& encoding) {
  ASSIGN_OR_RETURN(auto stream, TextStream::Open(opener, encoding));
  return std::unique_ptr<CsvReader>(new CsvReader(std::move(stream)));
}

absl::StatusOr<std::string_view> CsvReader::Peek(size_t bytes) {
  Advance(0);
  while (!at_end_ && buffer_.size() - start_ <= bytes) {
    buffer_.erase(0, std::exchange(start_, 0));
    const size_t held = buffer_.size();
    const absl::StatusOr<bool> more = stream_->AppendTo(buffer_);
    if (!more.ok()) {
      return AtLine(LineAt(buffer_.data() + held), more.status());
    }
    if (const size_t nul = buffer_.find('\0', held); nul != std::string::npos) {
      return AtLine(
          LineAt(buffer_.data() + nul),
          DataError("the file is neither Parquet nor plain text; export it as "
                    "CSV, or set `encoding` if it is UTF-16"));
    }
    at_end_ = !*more;
    // With its last line ended, only an open quote leaves text unparsed.
    if (at_end_ && !buffer_.empty() && buffer_.back() != '\n') buffer_ += '\n';
  }
  std::string_view text = std::string_view(buffer_).substr(start_);
  // It could be half of a CRLF.
  if (text.ends_with('\r')) text.remove_suffix(1);
  return text;
}

absl::Status CsvReader::SkipLines(int64_t count) {
  while (count > 0) {
    ASSIGN_OR_RETURN(const std::string_view text, Peek(1));
    const size_t end = text.find_first_of("\r\n");
    if (end != std::string_view::npos) {
      Advance(end + (text.substr(end).starts_with("\r\n") ? 2 : 1));
      --count;
    } else if (at_end_) {
      break;
    } else {
      Advance(text.size());
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> CsvReader::NextBlock(char delimiter, int width) {
  delimiter_ = delimiter;
  for (size_t wanted = kBlockBytes;;) {
    ASSIGN_OR_RETURN(const std::string_view text, Peek(wanted));
    if (text.empty()) return 0;
    ASSIGN_OR_RETURN(const size_t size, Parse(text, width));
    if (size == 0) {
      if (at_end_ || text.size() > kMaxRowBytes) {
        return UnclosedQuoteError(line_);
      }
      wanted = 2 * text.size();
      continue;
    }
    block_ = text.substr(0, size);
    row_lines_.clear();
    FindBlankRows();
    const int64_t rows = std::ranges::count(blank_rows_, 0);
    if (rows > 0) return rows;
  }
}

absl::StatusOr<size_t> CsvReader::Parse(std::string_view text, int width) {
  std::vector<int64_t> ragged;
  arrow::csv::ParseOptions options;
  options.ignore_empty_lines = width > 1;
  options.invalid_row_handler = [&](const arrow::csv::InvalidRow& row) {
    if (IsBlank(row.text, delimiter_)) {
      return arrow::csv::InvalidRowResult::Skip;
    }
    ragged.push_back(LineAt(&row.text.front()));
    return ragged.size() < kMaxRaggedLines
               ? arrow::csv::InvalidRowResult::Skip
               : arrow::csv::InvalidRowResult::Error;
  };
  parser_ = MakeParser(std::move(options), delimiter_, width,
                       std::max(1, kMaxBlockCells / width));
  uint32_t size = 0;
  const arrow::Status parsed = parser_->Parse(text, &size);
  if (parsed.ok() && ragged.empty()) return size;
  if (parsed.IsOutOfMemory()) return OutOfMemoryError();
  if (ragged.empty()) return RaggedFileError(line_);
  return AlsoAtLines({ragged.begin() + 1, ragged.end()},
                     RaggedFileError(ragged[0]));
}

void CsvReader::FindBlankRows() {
  const int width = parser_->num_cols();
  blank_rows_.assign(parser_->num_rows(), width > 1 ? 1 : 0);
  for (int i = 0; i < width && std::ranges::count(blank_rows_, 1) > 0; ++i) {
    uint8_t* blank = blank_rows_.data();
    ARROW_UNUSED(parser_->VisitColumn(i, [&](auto... cell) {
      if (*blank != 0 && !MakeCell(cell...).text.empty()) *blank = 0;
      ++blank;
      return arrow::Status::OK();
    }));
  }
}

const std::vector<CsvCell>& CsvReader::Column(int index) {
  column_.resize(blank_rows_.size());
  const uint8_t* blank = blank_rows_.data();
  CsvCell* next = column_.data();
  ARROW_UNUSED(parser_->VisitColumn(index, [&](auto... cell) {
    if (*blank++ == 0) *next++ = MakeCell(cell...);
    return arrow::Status::OK();
  }));
  column_.resize(next - column_.data());
  return column_;
}

absl::Status CsvReader::CheckBlock() {
  if (!CheckUtf8(block_).ok()) {
    for (std::string_view rest = block_; !rest.empty();) {
      const std::string_view line =
          rest.substr(0, rest.find_first_of("\r\n") + 1);
      if (const absl::Status valid = CheckUtf8(line); !valid.ok()) {
        return AtLine(LineAt(&line.front()), valid);
      }
      rest.remove_prefix(line.size());
    }
  }
  if (!absl::StrContains(block_, '"') ||
      CountLineEnds(block_) == parser_->total_num_rows()) {
    return absl::OkStatus();
  }
  // A cell of several lines must be in the file just as a writer would put it.
  for (int i = 0; i < parser_->num_cols(); ++i) {
    const std::vector<CsvCell>& cells = Column(i);
    size_t at = 0;
    for (int64_t row = 0; row < std::ssize(cells); ++row) {
      const std::string_view text = cells[row].text;
      if (!cells[row].quoted || CountLineEnds(text) == 0) continue;
      at = block_.find(
          absl::StrCat("\"", absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\""),
          at);
      if (at == std::string_view::npos) {
        return UnclosedQuoteError(LineOfRow(row));
      }
    }
  }
  return absl::OkStatus();
}

int64_t CsvReader::LineOfRow(int64_t row) {
  // SplitRecords drops blank rows, which count if there is one column.
  if (parser_->num_cols() == 1) return line_ + row;
  if (row >= std::ssize(row_lines_)) {
    row_lines_.clear();
    for (const CsvRecord& record :
         SplitRecords(block_, delimiter_, 2 * row + 1)) {
      int64_t& line = row_lines_.emplace_back(line_ + record.lines - 1);
      for (const std::string& cell : record.cells) line -= CountLineEnds(cell);
    }
  }
  return row < std::ssize(row_lines_) ? row_lines_[row] : line_;
}

void CsvReader::Advance(size_t bytes) {
  bytes += std::exchange(block_, {}).size();
  line_ = LineAt(buffer_.data() + start_ + bytes);
  start_ += bytes;
}

int64_t CsvReader::LineAt(const char* position) const {
  return line_ + CountLineEnds({buffer_.data() + start_, position});
}

}  // namespace insitu
