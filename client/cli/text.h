// What the commands print.
#ifndef CLIENT_CLI_TEXT_H_
#define CLIENT_CLI_TEXT_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "common/text/terminal.h"  // IWYU pragma: export

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace insitu::cli {

// As Printable, but keeps line breaks.
std::string PrintableLines(std::string_view text);
// Keeps those outside a `name`, and indents the lines that they start.
std::string PrintableError(std::string_view message);

std::string JsonStrings(const std::vector<std::string>& texts);

using Row = std::vector<std::string>;  // For Tabulate.

// To standard output.
absl::Status Print(std::string_view text);
absl::Status PrintJson(const google::protobuf::Message& message);

}  // namespace insitu::cli

#endif  // CLIENT_CLI_TEXT_H_
