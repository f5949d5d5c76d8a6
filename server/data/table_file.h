// What a file format provides to Dataset.
#ifndef SERVER_DATA_TABLE_FILE_H_
#define SERVER_DATA_TABLE_FILE_H_

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/types/column.h"
#include "server/data/dataset.h"

namespace insitu {

// Some consecutive cells of one column. Vectors that the column's kind does not
// use are empty.
struct Cells {
  // Makes room for `rows` cells that are present, with any values.
  void Reset(ColumnKind kind, size_t rows) {
    const bool whole =
        kind == ColumnKind::kBool || kind == ColumnKind::kInteger;
    const bool time =
        kind == ColumnKind::kDate || kind == ColumnKind::kTimestamp;
    present.assign(rows, 1);
    numbers.resize(whole || kind == ColumnKind::kFloat ? rows : 0);
    integers.resize(whole || time ? rows : 0);
    texts.resize(kind == ColumnKind::kString ? rows : 0);
  }

  void SetMissing(size_t row) {
    present[row] = 0;
    if (!numbers.empty()) {
      numbers[row] = std::numeric_limits<double>::quiet_NaN();
    }
    if (!integers.empty()) integers[row] = 0;
    if (!texts.empty()) texts[row] = kMissingString;
  }

  // For a kInteger column: the cell is a uint64 that `integers` cannot hold.
  bool ExceedsInt64(size_t row) const {
    return integers[row] < 0 && numbers[row] > 0;
  }

  // A NaN is present here.
  std::vector<uint8_t> present;
  std::vector<double> numbers;
  std::vector<int64_t> integers;
  std::vector<std::string> texts;
};

// One pass over some columns, in batches of the format's choosing.
class BatchReader {
 public:
  virtual ~BatchReader() = default;

  // Fills one element of `batch` for each column, and returns the count of
  // rows, at least one. Not called again once the file's rows are all read.
  virtual absl::StatusOr<int64_t> Next(std::vector<Cells>& batch) = 0;
};

// A file whose schema is known. It holds no descriptor. Thread-safe.
class TableFile {
 public:
  virtual ~TableFile() = default;

  virtual const std::vector<ColumnSchema>& columns() const = 0;
  virtual int64_t rows() const = 0;

  // `columns` are positions in columns(), of kinds other than kNull and
  // kUnsupported. This object must outlive the reader.
  virtual absl::StatusOr<std::unique_ptr<BatchReader>> Scan(
      std::vector<int> columns) const = 0;
};

absl::StatusOr<std::unique_ptr<TableFile>> OpenCsv(
    const DatasetOptions& options);
absl::StatusOr<std::unique_ptr<TableFile>> OpenParquet(
    const DatasetOptions& options);

}  // namespace insitu

#endif  // SERVER_DATA_TABLE_FILE_H_
