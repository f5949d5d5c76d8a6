// A file's columns as the study wants them.
#ifndef SERVER_DATA_HARMONISED_FILE_H_
#define SERVER_DATA_HARMONISED_FILE_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "server/data/dataset.h"
#include "server/data/problem.h"
#include "server/data/table_file.h"

namespace insitu {

// Applies `codes`, `dates`, `types` and then `units` to a file that has applied
// `rename` and `missing`. It reads the columns of the first three once, and
// appends to `faults` the first few cells of each that they do not allow. A
// scan of the result fails at such a cell.
absl::StatusOr<std::unique_ptr<TableFile>> Harmonise(
    const DatasetOptions& options, std::unique_ptr<TableFile> file,
    std::vector<Finding>& faults);

}  // namespace insitu

#endif  // SERVER_DATA_HARMONISED_FILE_H_
