#ifndef COMMON_BASE_UNNAMED_FILE_H_
#define COMMON_BASE_UNNAMED_FILE_H_

#include <filesystem>

#include "common/base/file_descriptor.h"

namespace insitu {

// Makes a private file whose path starts with `stem`, and unlinks it, so that
// it goes with its last descriptor or mapping. If that fails, the result is not
// open and errno says why.
FileDescriptor OpenUnnamedFile(const std::filesystem::path& stem);

}  // namespace insitu

#endif  // COMMON_BASE_UNNAMED_FILE_H_
