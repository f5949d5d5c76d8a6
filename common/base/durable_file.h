#ifndef COMMON_BASE_DURABLE_FILE_H_
#define COMMON_BASE_DURABLE_FILE_H_

#include <filesystem>
#include <string_view>

#include "absl/status/status.h"

namespace insitu {

// What an interrupted ReplaceFile leaves behind ends in this.
inline constexpr std::string_view kPartialExtension = ".partial";

// After a crash at any point the file has its old contents or the new, and
// after OK the new. Only its owner may read it. One caller at a time for each
// path. An error gives the system's reason, and no path.
absl::Status ReplaceFile(const std::filesystem::path& file,
                         std::string_view contents);

// Makes a folder for its owner alone, with its parents, that survives a crash.
absl::Status MakeFolder(const std::filesystem::path& folder);

// After this, a crash undoes no addition to the folder and no removal from it.
absl::Status SyncFolder(const std::filesystem::path& folder);

// Does not sync. Sets errno if it fails.
bool WriteAll(int file, std::string_view contents);

}  // namespace insitu

#endif  // COMMON_BASE_DURABLE_FILE_H_
