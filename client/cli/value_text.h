// Values of every kind, for people and for programs. Their tensors are
// contiguous, as those from a daemon are.
#ifndef CLIENT_CLI_VALUE_TEXT_H_
#define CLIENT_CLI_VALUE_TEXT_H_

#include <string>
#include <string_view>

#include "common/types/value.h"

namespace insitu::cli {

// Whole lines. Of a large value it shows the start, and says so.
std::string ValueText(std::string_view name, const Value& value);
// All of it, on one line.
std::string ValueJson(const Value& value);

}  // namespace insitu::cli

#endif  // CLIENT_CLI_VALUE_TEXT_H_
