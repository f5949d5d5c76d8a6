// What both daemons do around their services: flags, logging, monitoring and
// stopping.
#ifndef SERVER_DAEMON_DAEMON_MAIN_H_
#define SERVER_DAEMON_DAEMON_MAIN_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/network_config.h"
#include "common/net/endpoints.h"
#include "server/daemon/monitor.h"
#include "server/daemon/stop_watcher.h"

namespace insitu {

class DaemonHost {
 public:
  DaemonHost(std::string_view name, const NetworkConfig& network,
             StopWatcher& watcher, Monitor& monitor)
      : name_(name), network_(network), watcher_(watcher), monitor_(monitor) {}

  // Starts threads. Call it once, before anything slow.
  absl::Status AnswerProbes() { return monitor_.Start(); }

  // Announces the daemon, blocks until it is told to stop, and shuts its server
  // down, if it has one.
  void Serve(RunningServer& running, const Stopping& stopping,
             const DaemonViews& views);

 private:
  const std::string_view name_;
  const NetworkConfig& network_;
  StopWatcher& watcher_;
  Monitor& monitor_;
};

// A daemon whose configuration has been read.
struct ConfiguredDaemon {
  NetworkConfig network;
  // Sets up the services, and calls Serve while they exist.
  std::function<absl::Status(DaemonHost&)> run;
  // For `--check`: what it would start with, but is probably not meant.
  std::vector<std::string> doubts;
};

// What the program can do once, without a configuration, in place of serving.
struct Errand {
  struct Flag {
    std::string name;
    std::string purpose;
  };
  std::vector<Flag> files;  // Each needs the others.
  std::function<absl::Status(const std::vector<std::string>& files)> run;
};

struct DaemonProgram {
  std::string name;
  std::string purpose;
  DaemonKind kind = DaemonKind::kWorker;
  // It writes nothing, and opens no port. `log` and `http` are not its keys to
  // read.
  std::function<absl::StatusOr<ConfiguredDaemon>(const ConfigNode&)> configure;
  Errand errand;
};

// Returns the exit code. Call it before any other thread exists.
int DaemonMain(const DaemonProgram& program, int argc, char** argv);

}  // namespace insitu

#endif  // SERVER_DAEMON_DAEMON_MAIN_H_
