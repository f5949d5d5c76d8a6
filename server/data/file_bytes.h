#ifndef SERVER_DATA_FILE_BYTES_H_
#define SERVER_DATA_FILE_BYTES_H_

#include <filesystem>
#include <functional>
#include <memory>

#include "absl/status/statusor.h"

namespace arrow::io {
class RandomAccessFile;
}  // namespace arrow::io

namespace insitu {

using FileBytes = std::shared_ptr<arrow::io::RandomAccessFile>;

// Opens one file anew, wherever it is kept. Thread-safe.
using FileOpener = std::function<absl::StatusOr<FileBytes>()>;

FileOpener LocalFileOpener(std::filesystem::path path);

}  // namespace insitu

#endif  // SERVER_DATA_FILE_BYTES_H_
