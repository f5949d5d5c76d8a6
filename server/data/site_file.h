// Opens what a site's dataset names: one file of any format, or a folder.
#ifndef SERVER_DATA_SITE_FILE_H_
#define SERVER_DATA_SITE_FILE_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "server/data/dataset.h"
#include "server/data/problem.h"
#include "server/data/table_file.h"

namespace insitu {

// With all settings applied, but with its hidden columns. It must not be served
// if this appends to `faults`, as Harmonise() does.
absl::StatusOr<std::unique_ptr<TableFile>> OpenSiteFile(
    const DatasetOptions& options, std::vector<Finding>& faults);

// One file, with `rename` and `missing` applied. Unless `csv_allowed`, it is
// Parquet or Arrow.
absl::StatusOr<std::unique_ptr<TableFile>> OpenLocalFile(
    const DatasetOptions& options, bool csv_allowed);

}  // namespace insitu

#endif  // SERVER_DATA_SITE_FILE_H_
