#include "client/cli/interrupt.h"

#include <atomic>
#include <chrono>
#include <csignal>

namespace insitu::cli {
namespace {

constexpr std::chrono::milliseconds kSignalCheckInterval(10);

// A handler may do no more than set this.
std::atomic<int> received_signal = 0;

void SetHandler(void (*handler)(int)) {
  std::signal(SIGINT, handler);
  std::signal(SIGTERM, handler);
  // Under nohup, SIGHUP stays ignored.
  if (std::signal(SIGHUP, handler) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);
}

}  // namespace

Interrupt::Interrupt()
    : watcher_([this](const std::stop_token& ending) {
        while (!ending.stop_requested() && received_signal == 0) {
          std::this_thread::sleep_for(kSignalCheckInterval);
        }
        if (received_signal != 0) source_.request_stop();
      }) {
  SetHandler([](int number) { received_signal = number; });
}

Interrupt::~Interrupt() { SetHandler(SIG_DFL); }

int Interrupt::signal() { return received_signal; }

}  // namespace insitu::cli
