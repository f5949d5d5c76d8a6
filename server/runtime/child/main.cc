// insitu-runtime MEMORY_BYTES [GPU]: the process in which a daemon runs ONNX
// Runtime. It ends when the daemon closes its socket, or kills it.
#include <malloc.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <new>
#include <thread>

#include "absl/strings/numbers.h"
#include "common/program/diagnostics.h"
#include "server/runtime/channel.h"
#include "server/runtime/child/cuda_provider.h"
#include "server/runtime/child/tasks.h"

namespace insitu {
namespace {

[[noreturn]] void EndForLackOfMemory() { std::_Exit(kOutOfMemoryExit); }

// Call it before any other thread exists.
bool Confine(int64_t memory_bytes) {
  closefrom(kChildMemory + 1);
  // A terminal's Ctrl-C is for the daemon to act on.
  std::signal(SIGINT, SIG_IGN);
  // If the machine's memory fills up, the kernel should end this and no daemon.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  std::set_new_handler(EndForLackOfMemory);
  // Each block of rows allocates the same buffers again.
  // NOLINTBEGIN(concurrency-mt-unsafe)
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 128 << 20);
  // NOLINTEND(concurrency-mt-unsafe)
  rlimit data = {};
  getrlimit(RLIMIT_DATA, &data);
  data.rlim_cur = data.rlim_max = std::min<rlim_t>(data.rlim_max, memory_bytes);
  // A core file would hold a site's rows.
  const rlimit no_core = {0, 0};
  return setrlimit(RLIMIT_DATA, &data) == 0 &&
         setrlimit(RLIMIT_CORE, &no_core) == 0;
}

// A model may loop for ever, and a daemon that is killed cannot stop it.
[[noreturn]] void EndWithDaemon() {
  pollfd socket = {.fd = kChildSocket, .events = POLLRDHUP};
  while (poll(&socket, 1, -1) <= 0) {
  }
  std::_Exit(0);
}

[[noreturn]] void Serve(int64_t memory_bytes) {
  const std::jthread watcher(EndWithDaemon);
  RuntimeChannel channel{RuntimeChannel::End::kChild,
                         FileDescriptor(kChildSocket),
                         FileDescriptor(kChildMemory)};
  Tasks tasks(memory_bytes);
  auto for_ever = [] { return absl::OkStatus(); };
  while (true) {
    internal::RuntimeRequest request;
    internal::RuntimeReply reply;
    absl::StatusOr<std::vector<Value>> values =
        channel.Receive(request, for_ever);
    if (values.ok()) values = tasks.Do(request, *std::move(values), reply);
    absl::Status status = values.status();
    if (status.ok()) status = channel.Send(std::move(reply), *values, for_ever);
    if (status.ok()) continue;
    if (absl::IsResourceExhausted(status)) EndForLackOfMemory();
    internal::RuntimeReply failure;
    *failure.mutable_error() = ToProto(status);
    if (!channel.Send(std::move(failure), {}, for_ever).ok()) std::_Exit(0);
  }
}

}  // namespace
}  // namespace insitu

int main(int argc, char** argv) {
  int64_t memory_bytes = 0;
  int gpu = -1;
  struct stat socket = {};
  if (argc < 2 || argc > 3 || !absl::SimpleAtoi(argv[1], &memory_bytes) ||
      (argc == 3 && !absl::SimpleAtoi(argv[2], &gpu)) ||
      fstat(insitu::kChildSocket, &socket) != 0 || !S_ISSOCK(socket.st_mode)) {
    std::cerr << "insitu-runtime is started by insitu's daemons, not by hand\n";
    return 2;
  }
  if (!insitu::Confine(memory_bytes)) return 1;
  if (gpu >= 0) insitu::EnableCudaProvider(gpu, memory_bytes);
  insitu::Serve(memory_bytes);
}
