#include "common/text/terminal.h"

#include <algorithm>
#include <bit>
#include <clocale>
#include <cstdint>
#include <cwchar>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "utf8_validity.h"

namespace insitu {
namespace {

using Row = std::vector<std::string>;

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

}  // namespace insitu
