#include "server/runtime/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/log/log.h"
#include "absl/strings/match.h"
#include "absl/time/clock.h"

namespace insitu {
namespace {

constexpr std::string_view kProgramName = "insitu-runtime";

// The error may leave a site, so the path is for the log alone.
absl::Status StartError(int error, std::string_view step) {
  const absl::Status cause = absl::ErrnoToStatus(error, step);
  LOG(ERROR) << "cannot start " << kProgramName << ": " << cause.message();
  return absl::InternalError(absl::StrCat(
      "the daemon cannot start ", kProgramName,
      ", which must lie beside its own program; its log has the reason"));
}

// A copy that the child's own numbers cannot collide with.
FileDescriptor AboveChildsNumbers(const FileDescriptor& file) {
  return FileDescriptor(fcntl(file.get(), F_DUPFD_CLOEXEC, kChildMemory + 1));
}

// ONNX Runtime reads settings from its environment, and has no use for ours.
std::vector<char*> ChildEnvironment() {
  std::vector<char*> kept;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    // The last two decide which GPU a number means.
    for (const char* name :
         {"LD_LIBRARY_PATH=", "CUDA_VISIBLE_DEVICES=", "CUDA_DEVICE_ORDER="}) {
      if (absl::StartsWith(*variable, name)) kept.push_back(*variable);
    }
  }
  kept.push_back(nullptr);
  return kept;
}

absl::StatusOr<pid_t> Spawn(const FileDescriptor& socket,
                            const FileDescriptor& memory,
                            const RuntimeLimits& limits) {
  std::error_code error;
  std::string program = std::filesystem::read_symlink("/proc/self/exe", error)
                            .replace_filename(kProgramName);
  std::string limit = absl::StrCat(limits.memory_bytes);
  std::string gpu = absl::StrCat(limits.gpu);
  const std::array<char*, 4> arguments = {program.data(), limit.data(),
                                          limits.gpu < 0 ? nullptr : gpu.data(),
                                          nullptr};
  const FileDescriptor socket_copy = AboveChildsNumbers(socket);
  const FileDescriptor memory_copy = AboveChildsNumbers(memory);
  if (!socket_copy.is_open() || !memory_copy.is_open())
    return StartError(errno, "fcntl");

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const absl::Cleanup destroy = [&] {
    posix_spawn_file_actions_destroy(&actions);
  };
  posix_spawn_file_actions_adddup2(&actions, socket_copy.get(), kChildSocket);
  posix_spawn_file_actions_adddup2(&actions, memory_copy.get(), kChildMemory);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t pid = 0;
  const int failure = posix_spawn(&pid, program.c_str(), &actions, nullptr,
                                  arguments.data(), ChildEnvironment().data());
  if (failure != 0) return StartError(failure, program);
  return pid;
}

}  // namespace

absl::StatusOr<std::unique_ptr<RuntimeProcess>> RuntimeProcess::Start(
    const RuntimeLimits& limits) {
  std::array<int, 2> ends = {};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return StartError(errno, "socketpair");
  }
  FileDescriptor ours(ends[0]);
  const FileDescriptor theirs(ends[1]);
  FileDescriptor memory(
      memfd_create("insitu-tensors", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  // If the child could shrink it, reading our mapping would be a bus error.
  if (!memory.is_open() ||
      fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
    return StartError(errno, "memfd_create");
  }
  ASSIGN_OR_RETURN(const pid_t pid, Spawn(theirs, memory, limits));
  return std::unique_ptr<RuntimeProcess>(
      new RuntimeProcess(pid, std::move(ours), std::move(memory), limits));
}

RuntimeProcess::~RuntimeProcess() {
  if (pid_ != 0) KillAndWait();
}

int RuntimeProcess::KillAndWait() {
  kill(pid_, SIGKILL);
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  pid_ = 0;
  return status;
}

absl::Status RuntimeProcess::CauseOfDeath() {
  const int status = KillAndWait();
  // SIGKILL is how the kernel ends a process when the machine's memory is full.
  if (WIFEXITED(status) ? WEXITSTATUS(status) == kOutOfMemoryExit
                        : WTERMSIG(status) == SIGKILL) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "ONNX Runtime needed more than its ", limits_.memory_bytes >> 20,
        " MiB of memory (model_memory_mb), and was stopped"));
  }
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGFPE) {
    return PlanError(
        "an integer was divided by zero, or the quotient overflowed");
  }
  return absl::InternalError(
      WIFEXITED(status)
          ? absl::StrCat("ONNX Runtime's process ended with code ",
                         WEXITSTATUS(status))
          : absl::StrCat("ONNX Runtime crashed with signal ",
                         WTERMSIG(status)));
}

absl::StatusOr<RuntimeAnswer> RuntimeProcess::Call(
    const internal::RuntimeRequest& request, absl::Span<const Value> values,
    const StopToken& stop) {
  const absl::Time deadline = absl::Now() + limits_.timeout;
  auto keep_waiting = [&] {
    if (absl::Now() < deadline) return stop.Check();
    return absl::ResourceExhaustedError(
        absl::StrCat("ONNX Runtime ran past its limit of ",
                     absl::ToInt64Seconds(limits_.timeout),
                     " s (model_timeout_seconds), and was stopped"));
  };
  RuntimeAnswer answer;
  absl::Status status = channel_.Send(request, values, keep_waiting);
  if (status.ok()) {
    auto received = channel_.Receive(answer.reply, keep_waiting);
    status = received.status();
    if (status.ok()) answer.values = *std::move(received);
  }
  if (absl::IsUnavailable(status)) return CauseOfDeath();
  RETURN_IF_ERROR(status);
  return answer;
}

}  // namespace insitu
