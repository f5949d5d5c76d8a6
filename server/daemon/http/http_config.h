#ifndef SERVER_DAEMON_HTTP_HTTP_CONFIG_H_
#define SERVER_DAEMON_HTTP_HTTP_CONFIG_H_

#include <filesystem>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "common/config/config_file.h"
#include "common/net/address.h"

namespace insitu {

// Where a daemon serves its probes, its metrics and its status page.
struct HttpConfig {
  // Reads the key `http`. Absent if that turns it off, or if the default port
  // is the daemon's own.
  static absl::StatusOr<std::optional<HttpConfig>> Read(const ConfigNode& root,
                                                        DaemonKind kind);

  Address listen;
  std::filesystem::path password_file;  // Empty only on loopback.
  bool tls = false;
  // Nobody has asked for it, so the daemon can do without.
  bool is_optional = false;
  // Lets a probe tell its own daemon from another that has the port: a digest
  // of the daemon's kind and its file's path.
  std::string daemon;
};

// The file's one line. An error does not quote it.
absl::StatusOr<std::string> ReadPassword(const std::filesystem::path& file);

}  // namespace insitu

#endif  // SERVER_DAEMON_HTTP_HTTP_CONFIG_H_
