#include "server/coordinator/profile/wording.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "utf8_validity.h"

namespace insitu {
namespace {

constexpr size_t kMaxNameBytes = 80;

bool ContinuesCharacter(char byte) { return (byte & 0xC0) == 0x80; }

std::string WithEscapes(std::string_view text) {
  std::string legible;
  while (!text.empty()) {
    size_t length = 1;
    while (length < text.size() && ContinuesCharacter(text[length])) ++length;
    const std::string_view character = text.substr(0, length);
    text.remove_prefix(length);
    // XML, and so SVG, cannot hold U+FFFE and U+FFFF.
    if (utf8_range::IsStructurallyValid(character) &&
        !absl::ascii_iscntrl(character[0]) && character != "\xEF\xBF\xBE" &&
        character != "\xEF\xBF\xBF") {
      legible += character;
      continue;
    }
    for (char byte : character) {
      absl::StrAppendFormat(&legible, "\\x%02x", static_cast<uint8_t>(byte));
    }
  }
  return legible;
}

}  // namespace

std::string LegibleText(std::string_view text, size_t most_bytes) {
  if (text.size() <= most_bytes) return WithEscapes(text);
  size_t head = most_bytes / 2;
  while (head > 0 && ContinuesCharacter(text[head])) --head;
  size_t tail = text.size() - most_bytes / 2;
  while (tail < text.size() && ContinuesCharacter(text[tail])) ++tail;
  return absl::StrCat(WithEscapes(text.substr(0, head)), "...",
                      WithEscapes(text.substr(tail)));
}

std::string ShortLine(std::string_view line) {
  return LegibleText(line.substr(line.rfind('/') + 1), kMaxNameBytes);
}

std::string TimeText(int64_t nanoseconds, bool is_coarse) {
  const double milliseconds = static_cast<double>(nanoseconds) / 1e6;
  if (is_coarse) {
    return milliseconds < 1 ? "<1 ms"
                            : absl::StrFormat("%.0f+ ms", milliseconds);
  }
  if (milliseconds < 10) return absl::StrFormat("%.3f ms", milliseconds);
  if (milliseconds < 1000) return absl::StrFormat("%.1f ms", milliseconds);
  return absl::StrFormat("%.2f s", milliseconds / 1000);
}

std::string PlaceText(std::string_view place) {
  return place.empty() ? "coordinator" : LegibleText(place, kMaxNameBytes);
}

}  // namespace insitu
