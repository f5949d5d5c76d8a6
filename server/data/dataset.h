#ifndef SERVER_DATA_DATASET_H_
#define SERVER_DATA_DATASET_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/types/column.h"
#include "common/types/partition.h"

namespace insitu {

inline constexpr int64_t kMaxUnitRows = 10;

// What each of a site's codes stands for; nothing means a missing cell.
using Codes = std::map<std::string, std::optional<std::string>>;

// The study's value is the site's times `scale`, plus `offset`.
struct Unit {
  double scale = 1;
  double offset = 0;
};

// How to read a file. An empty text means "work it out, or say why not".
struct DatasetOptions {
  std::filesystem::path path;
  // "csv", "parquet" or "arrow".
  std::string format;
  // The names of a CSV file's columns. If given, the file has no header row.
  std::vector<std::string> columns;
  // Spellings of a missing cell by column name, "*" for all columns. They add
  // to the usual ones. A number matches by value: "0" also covers 0.0.
  std::map<std::string, std::vector<std::string>> missing;
  std::string delimiter;
  // The decimal mark: "." or ",".
  std::string decimal;
  std::string encoding;
  // Lines to drop before the header.
  int64_t skip_rows = 0;
  // Columns that the dataset is without, and that no error names. The file must
  // have each of them.
  std::vector<std::string> hidden_columns;
  // Rows to drop between the header and the data.
  int64_t unit_rows = 0;
  // From the file's names to the study's, which all other options use.
  std::map<std::string, std::string> rename;
  // These apply by column, in this order, after `missing`.
  std::map<std::string, Codes> codes;
  std::map<std::string, std::string> dates;
  std::map<std::string, ColumnKind> types;
  std::map<std::string, Unit> units;
};

// One version of a file or folder. Thread-safe.
//
// Every status from this folder may be sent to an analyst, so it holds no
// cell's value, no path, and no count or position of rows. What the operator
// needs beyond that (path, line) goes to the log, also without values.
class Dataset {
 public:
  // Blocks while it works out the schema, which takes a pass over a CSV file.
  static absl::StatusOr<std::shared_ptr<const Dataset>> Open(
      const DatasetOptions& options);

  // Changes when the file or the options do, and reveals nothing about either.
  // Cheap enough to call for every stage. A missing file has a version too.
  static std::string CurrentVersion(const DatasetOptions& options);

  virtual ~Dataset() = default;

  // CurrentVersion() as it was when opened.
  virtual const std::string& version() const = 0;
  virtual const std::vector<ColumnSchema>& columns() const = 0;
  virtual int64_t rows() const = 0;

  // Streams the file, holding about one partition at a time. The source keeps
  // the dataset alive, and fails with ABORTED if the file has changed.
  virtual absl::StatusOr<std::unique_ptr<PartitionSource>> Read(
      std::vector<ColumnRead> reads) const = 0;
};

}  // namespace insitu

#endif  // SERVER_DATA_DATASET_H_
