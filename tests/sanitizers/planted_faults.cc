// Commits the fault that its argument names. scripts/sanitize requires a report
// of each, so that a build which checks nothing cannot pass.
#include <limits>
#include <memory>
#include <string_view>
#include <thread>

#include "absl/synchronization/mutex.h"

int main(int argc, char** argv) {
  const std::string_view fault = argc == 2 ? argv[1] : "";
  volatile int number = std::numeric_limits<int>::max();
  if (fault == "heap-buffer-overflow")
    number = std::make_unique<int[]>(1)[argc];
  if (fault == "signed integer overflow") number = number + argc;
  if (fault == "data race") {
    // Each holds a lock, but not the same one.
    absl::Mutex one;
    absl::Mutex other;
    auto write = [&](absl::Mutex* mutex) {
      absl::MutexLock lock(*mutex);
      number = 0;
    };
    const std::jthread first(write, &one);
    const std::jthread second(write, &other);
  }
  return 0;
}
