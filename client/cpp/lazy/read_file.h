#ifndef CLIENT_CPP_LAZY_READ_FILE_H_
#define CLIENT_CPP_LAZY_READ_FILE_H_

#include <cstdint>
#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace insitu::sdk::internal {

// No protobuf message is larger.
inline constexpr int64_t kMaxProtobufBytes = (int64_t{1} << 31) - 1;

// All of a file or pipe. An error names the file.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path,
                                     int64_t max_bytes = kMaxProtobufBytes);

}  // namespace insitu::sdk::internal

#endif  // CLIENT_CPP_LAZY_READ_FILE_H_
