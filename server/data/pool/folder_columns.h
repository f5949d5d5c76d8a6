#ifndef SERVER_DATA_POOL_FOLDER_COLUMNS_H_
#define SERVER_DATA_POOL_FOLDER_COLUMNS_H_

#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "internal/pool.pb.h"
#include "server/data/table_file.h"

namespace insitu {

// Gives each file the columns that folders named like year=2024 stand for,
// below `base`. A column is of integers or dates if all of its values are,
// but for those that the request calls missing.
absl::Status FindFolderColumns(std::string_view base,
                               const internal::ListFiles& request,
                               std::vector<internal::PoolFile>& files);

// `table` with those columns of `file` after its own, which take precedence.
// They are text where `whole`, the columns of all the files, has text.
absl::StatusOr<std::shared_ptr<const TableFile>> WithFolderColumns(
    std::shared_ptr<const TableFile> table, const internal::PoolFile& file,
    const std::vector<ColumnSchema>& whole);

}  // namespace insitu

#endif  // SERVER_DATA_POOL_FOLDER_COLUMNS_H_
