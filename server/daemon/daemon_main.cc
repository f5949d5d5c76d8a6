#include "server/daemon/daemon_main.h"

#include <malloc.h>

#include <chrono>
#include <csignal>
#include <iostream>

#include "absl/log/log.h"
#include "common/base/errors.h"
#include "server/daemon/daemon_flags.h"
#include "server/daemon/daemon_log.h"

namespace insitu {
namespace {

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

absl::Status Probe(const DaemonProgram& program, const DaemonFlags& flags) {
  ASSIGN_OR_RETURN(const ConfigNode root,
                   ConfigNode::Load(flags.config, flags.overrides));
  ASSIGN_OR_RETURN(const std::optional<HttpConfig> http,
                   HttpConfig::Read(root, program.kind));
  if (!http) return root["http"].Error("must be on for --probe");
  return AskOwnServer(*http, flags.probe == "live" ? kLivePath : kReadyPath);
}

// `log` is set as soon as the configuration has said.
absl::Status CheckOrRun(const DaemonProgram& program, const DaemonFlags& flags,
                        LogConfig& log) {
  StopWatcher watcher(flags.parent);
  ASSIGN_OR_RETURN(const ConfigNode root,
                   ConfigNode::Load(flags.config, flags.overrides));
  ASSIGN_OR_RETURN(const LogConfig wanted, LogConfig::Read(root));
  if (!flags.check) ConfigureLog(log = wanted);
  ASSIGN_OR_RETURN(const ConfiguredDaemon daemon, program.configure(root));
  ASSIGN_OR_RETURN(std::optional<HttpConfig> http,
                   HttpConfig::Read(root, program.kind));
  if (flags.check) {
    for (const std::string& doubt : daemon.doubts) {
      std::cerr << program.name << ": warning: " << doubt << '\n';
    }
    std::cout << "The configuration is valid.\n";
    return absl::OkStatus();
  }
  Monitor monitor(std::move(http), daemon.network.security.identity,
                  watcher.is_stopping());
  DaemonHost host(program.name, daemon.network, watcher, monitor);
  return daemon.run(host);
}

}  // namespace

void DaemonHost::Serve(RunningServer& running, const Stopping& stopping,
                       const DaemonViews& views) {
  monitor_.Show(&views);
  Announce(name_, running, network_);
  watcher_.WaitUntilAsked(stopping);
  LOG(INFO) << "stopping";
  if (stopping.last_step) stopping.last_step();
  monitor_.Show(nullptr);
  if (running.server == nullptr) return;
  running.server->Shutdown(std::chrono::system_clock::now());
}

int DaemonMain(const DaemonProgram& program, int argc, char** argv) {
  const auto parsed = DaemonFlags::Parse(program, argc, argv);
  if (const int* exit_code = std::get_if<int>(&parsed)) return *exit_code;
  const auto& flags = std::get<DaemonFlags>(parsed);

  KeepBlockMemory();
  LogToStandardError();
  // A closed pipe or a limit on file size is then an error of the write.
  for (int number : {SIGPIPE, SIGXFSZ}) std::signal(number, SIG_IGN);
  LogConfig log;
  absl::Status status;
  if (!flags.errand_files.empty()) {
    status = program.errand.run(flags.errand_files);
  } else if (!flags.probe.empty()) {
    status = Probe(program, flags);
  } else {
    status = CheckOrRun(program, flags, log);
  }
  if (status.ok()) return 0;
  if (log.is_json) {
    LOG(ERROR) << status.message();
  } else {
    std::cerr << program.name << ": " << status.message() << '\n';
  }
  return 1;
}

}  // namespace insitu
