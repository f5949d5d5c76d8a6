#include "server/data/file_bytes.h"

#include <utility>

#include "arrow/io/file.h"
#include "arrow/memory_pool.h"
#include "arrow/result.h"
#include "server/data/problem.h"

namespace insitu {

FileOpener LocalFileOpener(std::filesystem::path path) {
  return [path = std::move(path)]() -> absl::StatusOr<FileBytes> {
    auto file = arrow::io::ReadableFile::Open(path.string(),
                                              arrow::system_memory_pool());
    if (!file.ok()) return UnreadableFileError();
    return *file;
  };
}

}  // namespace insitu
