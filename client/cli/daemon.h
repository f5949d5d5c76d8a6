#ifndef CLIENT_CLI_DAEMON_H_
#define CLIENT_CLI_DAEMON_H_

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"

namespace insitu::cli {

// A daemon as a child process, which ends with this object or this process. It
// logs to our standard error.
class Daemon {
 public:
  // `program` lies beside this one. `title` is for errors.
  static absl::StatusOr<std::unique_ptr<Daemon>> Start(
      const std::string& program, const std::filesystem::path& config,
      std::string title);
  Daemon(pid_t pid, int output, std::string title);
  ~Daemon();
  Daemon(const Daemon&) = delete;
  Daemon& operator=(const Daemon&) = delete;

  // Blocks until it listens, and returns its address.
  absl::StatusOr<std::string> WaitUntilReady(const std::stop_token& stop);
  absl::Status CheckIsRunning();
  // Does not wait, so that several can stop at once.
  void AskToStop();

 private:
  pid_t pid_;  // 0 once it has ended.
  const int output_;
  const std::string title_;
};

}  // namespace insitu::cli

#endif  // CLIENT_CLI_DAEMON_H_
