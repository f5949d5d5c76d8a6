// What a file format provides to Dataset and to PoolFiles.
#ifndef SERVER_DATA_TABLE_FILE_H_
#define SERVER_DATA_TABLE_FILE_H_

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/stop_token.h"
#include "common/types/column.h"
#include "common/types/column_kinds.h"
#include "server/data/dataset.h"
#include "server/data/file_bytes.h"
#include "server/data/problem.h"

namespace insitu {

// Some consecutive cells of one column. Vectors that the column's kind does not
// use are empty.
struct Cells {
  // Makes room for `rows` cells that are present, with any values.
  void Reset(ColumnKind kind, size_t rows) {
    const bool whole =
        kind == ColumnKind::kBool || kind == ColumnKind::kInteger;
    const bool time = IsInstant(kind);
    present.assign(rows, 1);
    numbers.resize(whole || kind == ColumnKind::kFloat ? rows : 0);
    integers.resize(whole || time ? rows : 0);
    texts.resize(kind == ColumnKind::kString ? rows : 0);
  }

  // What Reset() takes, without the characters of long texts.
  static int64_t BytesPerRow(ColumnKind kind) {
    Cells one;
    one.Reset(kind, 1);
    return static_cast<int64_t>(1 + sizeof(double) * one.numbers.size() +
                                sizeof(int64_t) * one.integers.size() +
                                sizeof(std::string) * one.texts.size());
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

// Rows at which a scan can start.
struct RowGroup {
  int64_t rows = 0;
  // Without compression; 0 if the format does not say.
  int64_t bytes = 0;
};

struct ScanOptions {
  int first_group = 0;
  // Beyond this, Parquet drops columns' pages between batches, and reads them
  // again.
  int64_t max_page_bytes = std::numeric_limits<int64_t>::max();
};

// A file whose schema is known. It holds no descriptor. Thread-safe.
class TableFile {
 public:
  virtual ~TableFile() = default;

  virtual const std::vector<ColumnSchema>& columns() const = 0;
  virtual int64_t rows() const = 0;
  virtual std::vector<RowGroup> groups() const { return {{.rows = rows()}}; }

  // For the operator: how the file was taken to be laid out, and what is
  // doubtful about it.
  virtual std::string layout() const { return ""; }
  virtual std::vector<Finding> warnings() const { return {}; }
  // The places of some rows, which count from 0 and do not fall. Slow.
  virtual std::vector<Place> Locate(const std::vector<int64_t>& rows) const {
    std::vector<Place> places;
    places.reserve(rows.size());
    for (const int64_t row : rows) places.push_back({.row = row + 1});
    return places;
  }

  // Empty unless the file spells its numbers, and they depend on the mark.
  virtual std::string decimal_mark() const { return ""; }
  // The same file as one of a table's several: its cells are read as the text
  // or timestamps that `whole` has. Null if the format fixes its own kinds.
  virtual std::unique_ptr<TableFile> AsPartOf(
      const std::vector<ColumnSchema>& /*whole*/) const {
    return nullptr;
  }

  // `columns` are rising positions in columns(), of kinds other than kNull and
  // kUnsupported. This object must outlive the reader.
  virtual absl::StatusOr<std::unique_ptr<BatchReader>> Scan(
      std::vector<int> columns, const ScanOptions& options) const = 0;
};

// The Arrow type to report for INT96, in which Spark stores its timestamps.
enum class Int96Type : uint8_t { kNanoseconds, kMicroseconds };

// What pandas and Dask store of an unnamed index, as after a filter.
inline bool HoldsRowLabels(const ColumnSchema& column) {
  return column.kind == ColumnKind::kInteger &&
         (column.name.starts_with("__index_level_") ||
          column.name == "__null_dask_index__");
}

inline constexpr std::string_view kArrowStreamStart = "\xff\xff\xff\xff";

// These apply `rename` and `missing`, and do not use `options.path`. A CSV file
// gives the columns in `codes`, `dates` and `types` as text, for Harmonise().
absl::StatusOr<std::unique_ptr<TableFile>> OpenCsv(
    const DatasetOptions& options, FileOpener opener, const StopToken& stop);
absl::StatusOr<std::unique_ptr<TableFile>> OpenParquet(
    const DatasetOptions& options, FileOpener opener,
    Int96Type int96 = Int96Type::kNanoseconds);
// Arrow's IPC file or stream format. A scan holds one record batch at a time.
absl::StatusOr<std::unique_ptr<TableFile>> OpenArrow(
    const DatasetOptions& options, FileOpener opener);

}  // namespace insitu

#endif  // SERVER_DATA_TABLE_FILE_H_
