#include "common/base/durable_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "common/base/errors.h"
#include "common/base/file_descriptor.h"

namespace insitu {
namespace {

bool WriteAndSync(const std::filesystem::path& path,
                  std::string_view contents) {
  const FileDescriptor file(open(path.c_str(),
                                 O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC,
                                 S_IRUSR | S_IWUSR));
  return file.is_open() && WriteAll(file.get(), contents) &&
         fsync(file.get()) == 0;
}

}  // namespace

bool WriteAll(int file, std::string_view contents) {
  while (!contents.empty()) {
    const ssize_t written = write(file, contents.data(), contents.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) contents.remove_prefix(written);
  }
  return true;
}

absl::Status SyncFolder(const std::filesystem::path& folder) {
  const FileDescriptor opened(
      open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (opened.is_open() && fsync(opened.get()) == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot sync a folder");
}

absl::Status ReplaceFile(const std::filesystem::path& file,
                         std::string_view contents) {
  std::filesystem::path partial = file;
  partial += kPartialExtension;
  if (WriteAndSync(partial, contents) &&
      rename(partial.c_str(), file.c_str()) == 0) {
    return SyncFolder(file.parent_path());
  }
  const int error = errno;
  unlink(partial.c_str());
  return absl::ErrnoToStatus(error, "cannot write a file");
}

absl::Status MakeFolder(const std::filesystem::path& folder) {
  std::error_code ignored;
  const std::filesystem::path path = std::filesystem::absolute(folder, ignored);
  if (std::filesystem::is_directory(path, ignored) ||
      !path.has_relative_path()) {
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(MakeFolder(path.parent_path()));
  if (mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    return absl::ErrnoToStatus(errno, "cannot make a folder");
  }
  return SyncFolder(path.parent_path());
}

}  // namespace insitu
