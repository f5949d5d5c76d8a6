#include "server/daemon/daemon_main.h"

#include <malloc.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <thread>

#include "CLI/CLI.hpp"
#include "absl/log/log.h"
#include "absl/synchronization/notification.h"
#include "server/daemon/daemon_log.h"

namespace insitu {
namespace {

constexpr absl::Duration kStopCheckInterval = absl::Milliseconds(50);
// Reading a file or factorising a matrix cannot be interrupted. What the
// daemons store survives a crash, so they may simply end.
constexpr absl::Duration kStopGrace = absl::Seconds(2);

// A handler and not sigwait: libraries start threads before main() can block
// signals in them.
std::atomic<bool> stop_signalled = false;

// Watches for a reason to stop, from start-up until the daemon has stopped.
class StopWatcher {
 public:
  explicit StopWatcher(pid_t parent)
      : thread_([this, parent] { Watch(parent); }) {}
  ~StopWatcher() {
    stopped_.Notify();
    thread_.join();
  }
  StopWatcher(const StopWatcher&) = delete;
  StopWatcher& operator=(const StopWatcher&) = delete;

  void WaitUntilAsked() { asked_.WaitForNotification(); }

 private:
  void Watch(pid_t parent) {
    while (!stop_signalled && (parent == 0 || getppid() == parent)) {
      if (stopped_.WaitForNotificationWithTimeout(kStopCheckInterval)) return;
    }
    asked_.Notify();
    if (stopped_.WaitForNotificationWithTimeout(kStopGrace)) return;
    LOG(WARNING) << "ending without waiting for the work that still runs";
    std::_Exit(0);
  }

  absl::Notification asked_;
  absl::Notification stopped_;
  std::thread thread_;
};

// A block's temporaries are freed and allocated again thousands of times a
// second. By default glibc would hand them back to the kernel each time.
void KeepBlockMemory() {
  // NOLINTBEGIN(concurrency-mt-unsafe): none of our threads exists yet.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 16 << 20);
  // NOLINTEND(concurrency-mt-unsafe)
}

void Announce(const std::string& name, const RunningServer& running,
              const NetworkConfig& network) {
  if (network.advertise) {
    LOG(INFO) << "peers reach this daemon at " << network.advertise->Text();
  }
  if (running.address) {
    std::cout << name << " listening on " << running.address->Text();
  } else if (network.coordinator) {
    std::cout << name << " dialling " << network.coordinator->address.Text();
  }
  std::cout << '\n' << std::flush;
}

}  // namespace

int DaemonMain(const std::string& name, const std::string& purpose, int argc,
               char** argv, Daemon daemon) {
  std::string config;
  pid_t parent = 0;
  CLI::App app(purpose, name);
  app.set_version_flag("--version", INSITU_VERSION);
  app.add_option("--config", config, "The YAML configuration file")
      ->type_name("FILE")
      ->required();
  app.add_option("--exit-with-parent", parent,
                 "Stop once this process is no longer the parent")
      ->type_name("PID");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  KeepBlockMemory();
  LogToStandardError();
  // A closed pipe or a limit on file size is then an error of the write.
  for (int number : {SIGPIPE, SIGXFSZ}) std::signal(number, SIG_IGN);
  for (int number : {SIGINT, SIGTERM}) {
    std::signal(number, [](int) { stop_signalled = true; });
  }
  StopWatcher watcher(parent);
  const absl::Status status =
      daemon(config, [&](RunningServer& running, const NetworkConfig& network) {
        Announce(name, running, network);
        watcher.WaitUntilAsked();
        LOG(INFO) << "stopping";
        running.server->Shutdown(std::chrono::system_clock::now());
      });
  if (!status.ok()) std::cerr << name << ": " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}

}  // namespace insitu
