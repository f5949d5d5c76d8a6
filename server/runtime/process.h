#ifndef SERVER_RUNTIME_PROCESS_H_
#define SERVER_RUNTIME_PROCESS_H_

#include <sys/types.h>

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/stop_token.h"
#include "server/runtime/channel.h"
#include "server/runtime/runtime_limits.h"

namespace insitu {

struct RuntimeAnswer {
  internal::RuntimeReply reply;
  std::vector<Value> values;
};

// One insitu-runtime process, which serves one call at a time, so that killing
// it fails no other. It ends with this object, and with the daemon.
class RuntimeProcess {
 public:
  // The program lies beside the daemon's own.
  static absl::StatusOr<std::unique_ptr<RuntimeProcess>> Start(
      const RuntimeLimits& limits);
  ~RuntimeProcess();
  RuntimeProcess(const RuntimeProcess&) = delete;
  RuntimeProcess& operator=(const RuntimeProcess&) = delete;

  // Blocks. The model's own errors are in the reply. After any other, the
  // process must be dropped; the texts of those about limits quote no value.
  absl::StatusOr<RuntimeAnswer> Call(const internal::RuntimeRequest& request,
                                     absl::Span<const Value> values,
                                     const StopToken& stop);

  bool IsAlive() const { return channel_.IsOpen(); }

 private:
  RuntimeProcess(pid_t pid, FileDescriptor socket, FileDescriptor memory,
                 const RuntimeLimits& limits)
      : pid_(pid),
        limits_(limits),
        channel_(RuntimeChannel::End::kDaemon, std::move(socket),
                 std::move(memory)) {}

  // Returns the status that waitpid gives.
  int KillAndWait();
  absl::Status CauseOfDeath();

  pid_t pid_;  // 0 once it has been waited for.
  const RuntimeLimits limits_;
  RuntimeChannel channel_;
};

}  // namespace insitu

#endif  // SERVER_RUNTIME_PROCESS_H_
