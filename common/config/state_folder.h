#ifndef COMMON_CONFIG_STATE_FOLDER_H_
#define COMMON_CONFIG_STATE_FOLDER_H_

#include <filesystem>

#include "common/base/errors.h"
#include "common/config/config_file.h"

namespace insitu {

// Where the daemon whose configuration is `root` stores things.
inline absl::StatusOr<std::filesystem::path> ReadStateFolder(
    const ConfigNode& root) {
  std::filesystem::path folder = root.file().empty() ? "insitu" : root.file();
  folder += ".state";
  RETURN_IF_ERROR(root["state"].Read(folder));
  return folder;
}

}  // namespace insitu

#endif  // COMMON_CONFIG_STATE_FOLDER_H_
