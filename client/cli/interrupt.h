#ifndef CLIENT_CLI_INTERRUPT_H_
#define CLIENT_CLI_INTERRUPT_H_

#include <stop_token>
#include <thread>

namespace insitu::cli {

// While it exists, SIGINT, SIGTERM and SIGHUP request a stop instead of ending
// the process. There is one at a time.
class Interrupt {
 public:
  Interrupt();
  ~Interrupt();

  std::stop_token token() const { return source_.get_token(); }
  // The signal that came, or 0.
  static int signal();

 private:
  std::stop_source source_;
  std::jthread watcher_;
};

}  // namespace insitu::cli

#endif  // CLIENT_CLI_INTERRUPT_H_
