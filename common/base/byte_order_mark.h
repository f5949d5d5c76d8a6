#ifndef COMMON_BASE_BYTE_ORDER_MARK_H_
#define COMMON_BASE_BYTE_ORDER_MARK_H_

#include <initializer_list>
#include <string_view>
#include <utility>

#include "absl/strings/strip.h"

namespace insitu {

// Takes a byte-order mark off, and names its encoding. Null if there is none.
inline const char* ConsumeByteOrderMark(std::string_view& bytes) {
  using std::string_view_literals::operator""sv;
  for (const auto& [mark, encoding] : {std::pair{"\xef\xbb\xbf"sv, "UTF-8"},
                                       {"\xff\xfe\0\0"sv, "UTF-32LE"},
                                       {"\0\0\xfe\xff"sv, "UTF-32BE"},
                                       {"\xff\xfe"sv, "UTF-16LE"},
                                       {"\xfe\xff"sv, "UTF-16BE"}}) {
    if (absl::ConsumePrefix(&bytes, mark)) return encoding;
  }
  return nullptr;
}

}  // namespace insitu

#endif  // COMMON_BASE_BYTE_ORDER_MARK_H_
