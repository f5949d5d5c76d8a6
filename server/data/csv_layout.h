#ifndef SERVER_DATA_CSV_LAYOUT_H_
#define SERVER_DATA_CSV_LAYOUT_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/data/dataset.h"
#include "server/data/file_bytes.h"

namespace insitu {

// Where a CSV file's rows start, and how they divide.
struct CsvLayout {
  int64_t lines_before_rows = 0;
  char delimiter = ',';
  // One for each cell of a row. A cell with an empty name, as after a trailing
  // delimiter, must be empty too, unless it is a saved row index.
  std::vector<std::string> names;
  // Lines above the header were taken for a title, without a setting.
  bool has_title = false;

  int width() const { return static_cast<int>(names.size()); }
};

// Works it out from the options and the start of the file.
absl::StatusOr<CsvLayout> FindLayout(const DatasetOptions& options,
                                     const FileOpener& opener);

}  // namespace insitu

#endif  // SERVER_DATA_CSV_LAYOUT_H_
