#ifndef SERVER_DATA_POOL_ARROW_FILE_H_
#define SERVER_DATA_POOL_ARROW_FILE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "server/data/table_file.h"

namespace insitu {

// A file in Arrow's IPC file format. A scan holds one record batch at a time.
absl::StatusOr<std::unique_ptr<TableFile>> OpenArrow(
    const DatasetOptions& options, FileOpener opener);

}  // namespace insitu

#endif  // SERVER_DATA_POOL_ARROW_FILE_H_
