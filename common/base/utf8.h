#ifndef COMMON_BASE_UTF8_H_
#define COMMON_BASE_UTF8_H_

#include <string>
#include <string_view>

namespace insitu {

// The text itself if it is UTF-8, and otherwise with C's escapes. A proto3
// string that is not UTF-8 makes its whole message unreadable.
std::string AsUtf8(std::string_view text);

}  // namespace insitu

#endif  // COMMON_BASE_UTF8_H_
