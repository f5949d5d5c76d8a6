#ifndef SERVER_DATA_FOLDER_TABLE_H_
#define SERVER_DATA_FOLDER_TABLE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "server/data/dataset.h"
#include "server/data/table_file.h"

namespace insitu {

// A folder's Parquet and Arrow files as one table, with `rename` and `missing`
// applied. Their columns match by name, and folders named like year=2024 give
// further ones.
absl::StatusOr<std::unique_ptr<TableFile>> OpenFolder(
    const DatasetOptions& options);

}  // namespace insitu

#endif  // SERVER_DATA_FOLDER_TABLE_H_
