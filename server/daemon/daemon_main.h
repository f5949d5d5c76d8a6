// What both daemons do around their services: flags, logging, and stopping.
#ifndef SERVER_DAEMON_DAEMON_MAIN_H_
#define SERVER_DAEMON_DAEMON_MAIN_H_

#include <filesystem>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common/config/network_config.h"
#include "common/net/endpoints.h"

namespace insitu {

// Announces the server, blocks until the daemon is told to stop, and shuts the
// server down.
using ServeUntilStopped =
    absl::FunctionRef<void(RunningServer&, const NetworkConfig&)>;

// Sets up the services from the file, and calls `serve` while they exist.
using Daemon = absl::FunctionRef<absl::Status(
    const std::filesystem::path& config, ServeUntilStopped serve)>;

// Returns the exit code. Call it before any other thread exists.
int DaemonMain(const std::string& name, const std::string& purpose, int argc,
               char** argv, Daemon daemon);

}  // namespace insitu

#endif  // SERVER_DAEMON_DAEMON_MAIN_H_
