#include "client/cpp/lazy/read_file.h"

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "common/base/errors.h"

namespace insitu::sdk::internal {

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path,
                                     int64_t max_bytes) {
  auto failure = [&](std::string_view cause) {
    return PlanError("cannot read ", path.string(), ": ", cause);
  };
  auto too_large = [&] {
    return failure(absl::StrCat("it has over ", max_bytes, " bytes"));
  };
  std::FILE* file = std::fopen(path.c_str(), "rbe");
  if (file == nullptr) return failure(std::generic_category().message(errno));
  const absl::Cleanup close = [file] { std::fclose(file); };

  std::string bytes;
  std::error_code has_no_size;
  const uintmax_t size = std::filesystem::file_size(path, has_no_size);
  if (!has_no_size) {
    if (size > static_cast<uintmax_t>(max_bytes)) return too_large();
    bytes.reserve(size);
  }
  for (std::string block(1 << 16, '\0'); std::feof(file) == 0;) {
    const size_t count = std::fread(block.data(), 1, block.size(), file);
    if (std::ferror(file) != 0) {
      return failure(std::generic_category().message(errno));
    }
    bytes.append(block, 0, count);
    if (std::ssize(bytes) > max_bytes) return too_large();
  }
  return bytes;
}

}  // namespace insitu::sdk::internal
