// The files in a site's folder that hold its rows.
#ifndef SERVER_DATA_FOLDER_LISTING_H_
#define SERVER_DATA_FOLDER_LISTING_H_

#include <filesystem>
#include <vector>

#include "absl/status/statusor.h"

namespace insitu {

// At any depth, relative to the folder, with part-2 before part-10. What is not
// known to be something else is listed, so that no rows go unnoticed.
absl::StatusOr<std::vector<std::filesystem::path>> ListDataFiles(
    const std::filesystem::path& folder);

}  // namespace insitu

#endif  // SERVER_DATA_FOLDER_LISTING_H_
