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
std::atomic<bool> hurry_signalled = false;  // SIGINT, or a second signal.

void OnStopSignal(int number) {
  if (number == SIGINT || stop_signalled) hurry_signalled = true;
  stop_signalled = true;
}

// A block's temporaries are freed and allocated again thousands of times a
// second. By default glibc would hand them back to the kernel each time.
void KeepBlockMemory() {
  // NOLINTBEGIN(concurrency-mt-unsafe): none of our threads exists yet.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 16 << 20);
  // NOLINTEND(concurrency-mt-unsafe)
}

void Announce(std::string_view name, const RunningServer& running,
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

int ExitCode(std::string_view name, const absl::Status& status) {
  if (!status.ok()) std::cerr << name << ": " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}

}  // namespace

// Watches for a reason to stop, from start-up until the daemon has stopped.
class StopWatcher {
 public:
  explicit StopWatcher(pid_t parent)
      : parent_(parent), thread_([this] { Watch(); }) {}
  ~StopWatcher() {
    stopped_.Notify();
    thread_.join();
  }
  StopWatcher(const StopWatcher&) = delete;
  StopWatcher& operator=(const StopWatcher&) = delete;

  void WaitUntilAsked(const Stopping& stopping) {
    drain_ = stopping.drain;
    drain_limit_ = stopping.drain_limit;
    can_drain_ = true;
    asked_.WaitForNotification();
  }

 private:
  bool IsOrphan() const { return parent_ != 0 && getppid() != parent_; }

  void Watch() {
    while (!stop_signalled && !IsOrphan()) {
      if (stopped_.WaitForNotificationWithTimeout(kStopCheckInterval)) return;
    }
    const absl::Time start = absl::Now();
    while (can_drain_ && !hurry_signalled && !IsOrphan() &&
           absl::Now() - start < drain_limit_ && !drain_()) {
      absl::SleepFor(kStopCheckInterval);
    }
    asked_.Notify();
    if (stopped_.WaitForNotificationWithTimeout(kStopGrace)) return;
    LOG(WARNING) << "ending without waiting for the work that still runs";
    std::_Exit(0);
  }

  const pid_t parent_;
  Drain drain_;
  absl::Duration drain_limit_;
  std::atomic<bool> can_drain_ = false;
  absl::Notification asked_;
  absl::Notification stopped_;
  std::thread thread_;
};

void ServeUntilStopped::operator()(RunningServer& running,
                                   const NetworkConfig& network,
                                   const Stopping& stopping) const {
  Announce(name_, running, network);
  watcher_->WaitUntilAsked(stopping);
  LOG(INFO) << "stopping";
  if (stopping.last_step) stopping.last_step();
  if (running.server == nullptr) return;
  running.server->Shutdown(std::chrono::system_clock::now());
}

int DaemonMain(const std::string& name, const std::string& purpose, int argc,
               char** argv, Daemon daemon, const Errand& errand) {
  std::string config;
  pid_t parent = 0;
  CLI::App app(purpose, name);
  app.set_version_flag("--version", INSITU_VERSION);
  CLI::Option* config_flag =
      app.add_option("--config", config, "The YAML configuration file")
          ->type_name("FILE");
  CLI::Option* parent_flag =
      app.add_option("--exit-with-parent", parent,
                     "Stop once this process is no longer the parent")
          ->type_name("PID");
  std::vector<std::string> files(errand.files.size());
  std::vector<CLI::Option*> file_flags;
  for (size_t i = 0; i < files.size(); ++i) {
    CLI::Option* flag =
        app.add_option(errand.files[i].name, files[i], errand.files[i].purpose)
            ->type_name("FILE")
            ->excludes(config_flag, parent_flag);
    for (CLI::Option* other : file_flags) {
      flag->needs(other);
      other->needs(flag);
    }
    file_flags.push_back(flag);
  }
  bool is_errand = false;
  try {
    app.parse(argc, argv);
    is_errand = !file_flags.empty() && !file_flags[0]->empty();
    if (!is_errand && config_flag->empty())
      throw CLI::RequiredError("--config");
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  KeepBlockMemory();
  LogToStandardError();
  // A closed pipe or a limit on file size is then an error of the write.
  for (int number : {SIGPIPE, SIGXFSZ}) std::signal(number, SIG_IGN);
  if (is_errand) return ExitCode(name, errand.run(files));
  for (int number : {SIGINT, SIGTERM}) std::signal(number, OnStopSignal);
  StopWatcher watcher(parent);
  return ExitCode(name, daemon(config, {name, watcher}));
}

}  // namespace insitu
