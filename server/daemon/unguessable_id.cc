#include "server/daemon/unguessable_id.h"

#include <unistd.h>

#include <cerrno>

#include "absl/strings/escaping.h"

namespace insitu {
namespace {

constexpr size_t kUnguessableBytes = 16;

}  // namespace

absl::StatusOr<std::string> UnguessableId() {
  std::string bytes(kUnguessableBytes, '\0');
  if (getentropy(bytes.data(), bytes.size()) != 0) {
    return absl::ErrnoToStatus(errno, "cannot get random bytes");
  }
  return absl::BytesToHexString(bytes);
}

}  // namespace insitu
