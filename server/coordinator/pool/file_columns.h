#ifndef SERVER_COORDINATOR_POOL_FILE_COLUMNS_H_
#define SERVER_COORDINATOR_POOL_FILE_COLUMNS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "common/types/column.h"

namespace insitu {

// The columns of a table of several files, in the order of the first. They are
// matched by name. A column of only missing cells fits any kind, and booleans,
// integers and floats widen to the last of these that occurs.
class FileColumns {
 public:
  // How the files give their kinds. kInferred, as for CSV, widens them as if
  // all the cells were in one file: integers to floats, dates to timestamps
  // without a zone, and any other mixture to text.
  enum class Kinds : uint8_t { kStored, kInferred };

  explicit FileColumns(Kinds kinds = Kinds::kStored) : kinds_(kinds) {}

  // Any other difference is a DataError that names two files and the column.
  absl::Status Add(const std::string& file,
                   absl::Span<const ColumnSchema> columns);
  // Fails if an earlier file had the other mark. Empty fits either.
  absl::Status AddDecimalMark(const std::string& file, const std::string& mark);

  const std::vector<ColumnSchema>& columns() const { return columns_; }

 private:
  absl::Status Widen(size_t position, const std::string& file,
                     const ColumnSchema& column);

  Kinds kinds_;
  std::string decimal_mark_;
  std::string file_with_mark_;
  std::string first_file_;
  std::vector<ColumnSchema> columns_;
  // The file that each column's kind comes from.
  std::vector<std::string> deciding_files_;
  absl::flat_hash_map<std::string, size_t> positions_;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_POOL_FILE_COLUMNS_H_
