// Splits a CSV file into cells, with Arrow's parser and on the calling thread.
#ifndef SERVER_DATA_CSV_READER_H_
#define SERVER_DATA_CSV_READER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/data/text_stream.h"

namespace arrow::csv {
class BlockParser;
}  // namespace arrow::csv

namespace insitu {

struct CsvCell {
  // Without its quotes, or the spaces outside them.
  std::string_view text;
  bool quoted = false;
};

struct CsvRecord {
  // Without spaces at either end.
  std::vector<std::string> cells;
  // Of the text that was split, up to the end of this record.
  int64_t lines = 0;
};

// The first `limit` whole records of `text` that are not blank.
std::vector<CsvRecord> SplitRecords(std::string_view text, char delimiter,
                                    size_t limit);

// Fails, pointing to the `encoding` option, unless `text` is UTF-8.
absl::Status CheckUtf8(std::string_view text);

absl::Status UnclosedQuoteError(int64_t line);
absl::Status RaggedFileError(int64_t line);

class CsvReader {
 public:
  static absl::StatusOr<std::unique_ptr<CsvReader>> Open(
      const FileOpener& opener, const std::string& encoding);
  ~CsvReader();

  // The unread text: all of it, or at least `bytes`. Its last line may be cut.
  absl::StatusOr<std::string_view> Peek(size_t bytes);
  // Stops early at the end of the file.
  absl::Status SkipLines(int64_t count);

  // Parses the next block, of rows with `width` cells, and returns how many it
  // has, 0 at the end. Rows of empty cells are left out unless `width` is 1.
  absl::StatusOr<int64_t> NextBlock(char delimiter, int width);
  // One column of that block, valid until the next call to any method.
  const std::vector<CsvCell>& Column(int index);

  // Checks what the parser lets pass in the block: invalid UTF-8, and a stray
  // quote that has swallowed the rows up to the next one.
  absl::Status CheckBlock();
  // The line on which a row of the block starts. Slow.
  int64_t LineOfRow(int64_t row);

 private:
  explicit CsvReader(std::unique_ptr<TextStream> stream);

  // Returns how many bytes hold whole rows.
  absl::StatusOr<size_t> Parse(std::string_view text, int width);
  void FindBlankRows();
  // Moves past the block, and `bytes` more.
  void Advance(size_t bytes);
  int64_t LineAt(const char* position) const;

  std::unique_ptr<TextStream> stream_;
  bool at_end_ = false;
  std::string buffer_;
  // Where the block starts in `buffer_`, and on which line.
  size_t start_ = 0;
  int64_t line_ = 1;
  std::string_view block_;
  char delimiter_ = ',';
  std::unique_ptr<arrow::csv::BlockParser> parser_;
  std::vector<uint8_t> blank_rows_;
  // Of the first rows of the block, as far as they were asked for.
  std::vector<int64_t> row_lines_;
  std::vector<CsvCell> column_;
};

}  // namespace insitu

#endif  // SERVER_DATA_CSV_READER_H_
