#include "client/cli/text.h"

#include <algorithm>
#include <iostream>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/base/errors.h"
#include "google/protobuf/util/json_util.h"

namespace insitu::cli {

std::string PrintableLines(std::string_view text) {
  return absl::StrJoin(
      absl::StrSplit(text, '\n'), "\n",
      [](std::string* out, std::string_view line) { *out += Printable(line); });
}

std::string PrintableError(std::string_view message) {
  std::string out;
  std::string_view separator;
  bool is_in_name = false;
  for (std::string_view line : absl::StrSplit(message, '\n')) {
    absl::StrAppend(&out, separator, Printable(line));
    is_in_name ^= std::ranges::count(line, '`') % 2 != 0;
    separator = is_in_name ? "\\n" : "\n  ";
  }
  return out;
}

std::string JsonStrings(const std::vector<std::string>& texts) {
  auto quote = [](std::string* out, const std::string& text) {
    *out += JsonString(text);
  };
  return absl::StrCat("[", absl::StrJoin(texts, ", ", quote), "]");
}

absl::Status Print(std::string_view text) {
  std::cout << text << std::flush;
  return std::cout ? absl::OkStatus()
                   : absl::DataLossError("cannot write the output");
}

absl::Status PrintJson(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions format;
  format.add_whitespace = true;
  format.always_print_fields_with_no_presence = true;
  format.preserve_proto_field_names = true;
  std::string text;
  RETURN_IF_ERROR(
      google::protobuf::util::MessageToJsonString(message, &text, format));
  return Print(text);
}

}  // namespace insitu::cli
