#include "client/cli/text.h"

#include <iconv.h>

#include <algorithm>
#include <bit>
#include <clocale>
#include <cstdint>
#include <cwchar>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/base/errors.h"
#include "google/protobuf/util/json_util.h"
#include "utf8_validity.h"

namespace insitu::cli {
namespace {

// No text grows by more between Unicode's encodings.
constexpr size_t kMaxGrowth = 4;

struct Character {
  std::string_view bytes;
  std::optional<uint32_t> code;  // Not set for a byte that is not UTF-8.
};

// `text` is not empty.
Character TakeCharacter(std::string_view& text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const int length = std::max(1, std::countl_one(lead));
  Character character = {text.substr(0, length)};
  if (utf8_range::IsStructurallyValid(character.bytes)) {
    uint32_t code = lead & (0xffU >> length);
    for (char later : character.bytes.substr(1)) {
      code = code << 6 | (later & 0x3f);
    }
    character.code = code;
  } else {
    character.bytes = text.substr(0, 1);
  }
  text.remove_prefix(character.bytes.size());
  return character;
}

// C0 and C1 controls, line separators, and bidirectional overrides.
bool IsControl(uint32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) ||
         (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

// In a terminal's cells, whatever the process's locale.
size_t Width(std::string_view text) {
  static const locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t before = uselocale(unicode);
  size_t width = 0;
  while (!text.empty()) {
    const int cells =
        wcwidth(static_cast<wchar_t>(TakeCharacter(text).code.value_or(0)));
    width += cells < 0 ? 1 : cells;
  }
  uselocale(before);
  return width;
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const Character next = TakeCharacter(text);
    if (next.code && !IsControl(*next.code)) {
      out += next.bytes;
    } else if (next.bytes.size() == 1) {
      out += absl::CHexEscape(next.bytes);
    } else {
      absl::StrAppendFormat(&out, "\\u%04x", *next.code);
    }
  }
  return out;
}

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

std::string JsonString(std::string_view text) {
  std::string out = "\"";
  while (!text.empty()) {
    const Character next = TakeCharacter(text);
    if (!next.code || IsControl(*next.code)) {
      absl::StrAppendFormat(&out, "\\u%04x", next.code.value_or(0xfffd));
      continue;
    }
    if (next.bytes == "\"" || next.bytes == "\\") out += '\\';
    out += next.bytes;
  }
  return out + '"';
}

std::string JsonStrings(const std::vector<std::string>& texts) {
  auto quote = [](std::string* out, const std::string& text) {
    *out += JsonString(text);
  };
  return absl::StrCat("[", absl::StrJoin(texts, ", ", quote), "]");
}

std::string Tabulate(std::vector<Row> rows) {
  std::vector<size_t> widths(rows.empty() ? 0 : rows[0].size());
  for (Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = Printable(row[i]);
      widths[i] = std::max(widths[i], Width(row[i]));
    }
  }
  std::string text;
  for (Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      row[i].append(widths[i] - Width(row[i]), ' ');
    }
    absl::StrAppend(
        &text, absl::StripTrailingAsciiWhitespace(absl::StrJoin(row, "  ")),
        "\n");
  }
  return text;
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

Transcoder::Transcoder(const char* from, const char* to) {
  iconv_t opened = iconv_open(to, from);
  if (reinterpret_cast<intptr_t>(opened) == -1) return;
  converter_.reset(opened, [](iconv_t each) { iconv_close(each); });
}

std::optional<std::string> Transcoder::Convert(std::string_view bytes) {
  if (converter_ == nullptr) return std::nullopt;
  std::string converted(kMaxGrowth * bytes.size(), '\0');
  char* in = const_cast<char*>(bytes.data());  // iconv only reads it.
  char* out = converted.data();
  size_t in_left = bytes.size();
  size_t out_left = converted.size();
  if (in_left > 0) iconv(converter_.get(), &in, &in_left, &out, &out_left);
  if (in_left > 0) return std::nullopt;
  converted.resize(converted.size() - out_left);
  return converted;
}

}  // namespace insitu::cli
