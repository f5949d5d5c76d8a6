// Text from files and peers, made safe for a terminal or for JSON.
#ifndef CLIENT_CLI_TEXT_H_
#define CLIENT_CLI_TEXT_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace insitu::cli {

// Escapes control characters, marks that reorder text, and what is not UTF-8.
std::string Printable(std::string_view text);
// Keeps line breaks.
std::string PrintableLines(std::string_view text);
// Keeps those outside a `name`, and indents the lines that they start.
std::string PrintableError(std::string_view message);

// With its quotes. A byte that is not UTF-8 becomes U+FFFD.
std::string JsonString(std::string_view text);
std::string JsonStrings(const std::vector<std::string>& texts);

// Lines up columns of printable cells. All rows have one length.
using Row = std::vector<std::string>;
std::string Tabulate(std::vector<Row> rows);

// To standard output.
absl::Status Print(std::string_view text);
absl::Status PrintJson(const google::protobuf::Message& message);

// Converts between two of iconv's encodings.
class Transcoder {
 public:
  Transcoder(const char* from, const char* to);

  // Fails on bytes that are not of the encoding.
  std::optional<std::string> Convert(std::string_view bytes);

 private:
  std::shared_ptr<void> converter_;
};

}  // namespace insitu::cli

#endif  // CLIENT_CLI_TEXT_H_
