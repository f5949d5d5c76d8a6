// What a daemon needs to keep a link open, and to log why it cannot.
#ifndef SERVER_DAEMON_DIALLING_H_
#define SERVER_DAEMON_DIALLING_H_

#include <set>
#include <stop_token>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"

namespace insitu {

// Calls `dial` until `stop`. It blocks while its link lasts, and returns
// whether there was one. The pauses grow with the outage, and are jittered so
// that sites do not all return at once.
void DialUntilStopped(const std::stop_token& stop,
                      absl::FunctionRef<bool()> dial);

// A peer's text as one bounded line of printable ASCII.
std::string ForLog(std::string_view text);

// Keeps a failure that repeats from filling the log.
class SeenCauses {
 public:
  bool IsNew(std::string_view cause);
  void Forget() { causes_.clear(); }

 private:
  std::set<std::string> causes_;
};

}  // namespace insitu

#endif  // SERVER_DAEMON_DIALLING_H_
