// What both daemons do around their services: flags, logging, and stopping.
#ifndef SERVER_DAEMON_DAEMON_MAIN_H_
#define SERVER_DAEMON_DAEMON_MAIN_H_

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/config/network_config.h"
#include "common/net/endpoints.h"

namespace insitu {

class StopWatcher;

// Tells a daemon to finish its work, and returns whether it has. It is called
// again until then, from another thread, and must not block.
using Drain = std::function<bool()>;

struct Stopping {
  // SIGTERM first waits for this, but no longer than the limit.
  Drain drain;
  absl::Duration drain_limit;
  // If set, it runs before the server shuts down, whatever has stopped the
  // daemon. It may block for a second.
  std::function<void()> last_step;
};

class ServeUntilStopped {
 public:
  ServeUntilStopped(std::string_view name, StopWatcher& watcher)
      : name_(name), watcher_(&watcher) {}

  // Announces the daemon, blocks until it is told to stop, and shuts its server
  // down, if it has one.
  void operator()(RunningServer& running, const NetworkConfig& network,
                  const Stopping& stopping) const;

 private:
  std::string_view name_;
  StopWatcher* watcher_;
};

// Sets up the services from the file, and calls `serve` while they exist.
using Daemon = absl::FunctionRef<absl::Status(
    const std::filesystem::path& config, ServeUntilStopped serve)>;

// What the program can do once, without a configuration, in place of serving.
struct Errand {
  struct Flag {
    std::string name;
    std::string purpose;
  };
  std::vector<Flag> files;  // Each needs the others.
  std::function<absl::Status(const std::vector<std::string>& files)> run;
};

// Returns the exit code. Call it before any other thread exists.
int DaemonMain(const std::string& name, const std::string& purpose, int argc,
               char** argv, Daemon daemon, const Errand& errand = {});

}  // namespace insitu

#endif  // SERVER_DAEMON_DAEMON_MAIN_H_
