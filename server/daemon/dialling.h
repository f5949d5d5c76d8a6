#ifndef SERVER_DAEMON_DIALLING_H_
#define SERVER_DAEMON_DIALLING_H_

#include <stop_token>

#include "absl/functional/function_ref.h"

namespace insitu {

// Calls `dial` until `stop`. It blocks while its link lasts, and returns
// whether there was one. The pauses grow with the outage, and are jittered so
// that sites do not all return at once.
void DialUntilStopped(const std::stop_token& stop,
                      absl::FunctionRef<bool()> dial);

}  // namespace insitu

#endif  // SERVER_DAEMON_DIALLING_H_
