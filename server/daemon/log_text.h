// Keeps a peer's failures from garbling or filling the log.
#ifndef SERVER_DAEMON_LOG_TEXT_H_
#define SERVER_DAEMON_LOG_TEXT_H_

#include <set>
#include <string>
#include <string_view>

namespace insitu {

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

#endif  // SERVER_DAEMON_LOG_TEXT_H_
