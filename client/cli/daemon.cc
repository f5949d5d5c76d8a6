#include "client/cli/daemon.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "common/base/errors.h"
#include "common/config/overrides.h"

namespace insitu::cli {
namespace {

// A worker may read its files before it is ready.
constexpr absl::Duration kStartTimeout = absl::Minutes(10);
constexpr absl::Duration kStopTimeout = absl::Seconds(5);
constexpr int kDaemonCheckMs = 20;

// Settings that are meant for a deployed daemon must not reach these.
std::vector<char*> EnvironmentOfDaemons() {
  std::vector<char*> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!IsOverrideVariable(*entry)) entries.push_back(*entry);
  }
  entries.push_back(nullptr);
  return entries;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Daemon>> Daemon::Start(
    const std::string& program, const std::filesystem::path& config,
    std::string title) {
  std::error_code ignored;
  std::array<std::string, 5> words = {
      std::filesystem::read_symlink("/proc/self/exe", ignored)
          .replace_filename(program),
      "--config", config, "--exit-with-parent", absl::StrCat(getpid())};
  std::array<char*, 6> argv = {};
  for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
  std::array<int, 2> ends;
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return absl::ErrnoToStatus(errno, "cannot make a pipe");
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  // In a group of its own, it does not get the terminal's Ctrl-C.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t pid = 0;
  const int error = posix_spawn(&pid, argv[0], &actions, &attributes,
                                argv.data(), EnvironmentOfDaemons().data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error == 0)
    return std::make_unique<Daemon>(pid, ends[0], std::move(title));
  close(ends[0]);
  return absl::UnavailableError(absl::StrCat(
      "cannot start ", words[0], ": ", std::generic_category().message(error)));
}

Daemon::Daemon(pid_t pid, int output, std::string title)
    : pid_(pid), output_(output), title_(std::move(title)) {}

Daemon::~Daemon() {
  AskToStop();
  const absl::Time deadline = absl::Now() + kStopTimeout;
  while (CheckIsRunning().ok()) {
    if (absl::Now() > deadline) kill(pid_, SIGKILL);
    absl::SleepFor(absl::Milliseconds(kDaemonCheckMs));
  }
  close(output_);
}

absl::StatusOr<std::string> Daemon::WaitUntilReady(
    const std::stop_token& stop) {
  const absl::Time deadline = absl::Now() + kStartTimeout;
  // Its one line is "PROGRAM listening on ADDRESS".
  for (std::string line; absl::Now() < deadline;) {
    if (stop.stop_requested()) return absl::CancelledError("interrupted");
    pollfd readable = {.fd = output_, .events = POLLIN};
    if (poll(&readable, 1, kDaemonCheckMs) <= 0) continue;
    char next = 0;
    if (read(output_, &next, 1) != 1) break;
    if (next == '\n') return line.substr(line.rfind(' ') + 1);
    line += next;
  }
  return absl::UnavailableError(title_ + " did not start");
}

absl::Status Daemon::CheckIsRunning() {
  if (pid_ != 0 && waitpid(pid_, nullptr, WNOHANG) == 0)
    return absl::OkStatus();
  pid_ = 0;
  return absl::UnavailableError(title_ + " has stopped");
}

void Daemon::AskToStop() {
  // SIGTERM would have it drain first.
  if (CheckIsRunning().ok()) kill(pid_, SIGINT);
}

}  // namespace insitu::cli
