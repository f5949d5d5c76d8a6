#ifndef SERVER_DAEMON_LOG_FIELDS_H_
#define SERVER_DAEMON_LOG_FIELDS_H_

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/time/time.h"

namespace insitu {

struct LogField {
  const char* key;  // A literal.
  // A duration is written in seconds, and empty text is left out.
  std::variant<std::string, int64_t, absl::Duration> value;
};

// While it lives, each line that its thread logs has these fields. They may
// hold a peer's text.
class LogFields {
 public:
  LogFields(std::initializer_list<LogField> fields)
      : outer_count_(Stack().size()) {
    Stack().insert(Stack().end(), fields);
  }
  ~LogFields() { Stack().resize(outer_count_); }

  LogFields(const LogFields&) = delete;
  LogFields& operator=(const LogFields&) = delete;

  static const std::vector<LogField>& OfThisThread() { return Stack(); }

 private:
  static std::vector<LogField>& Stack() {
    thread_local std::vector<LogField> fields;
    return fields;
  }

  const size_t outer_count_;
};

}  // namespace insitu

#endif  // SERVER_DAEMON_LOG_FIELDS_H_
