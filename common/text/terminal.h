// Text from files and peers, made safe for a terminal.
#ifndef COMMON_TEXT_TERMINAL_H_
#define COMMON_TEXT_TERMINAL_H_

#include <string>
#include <string_view>
#include <vector>

namespace insitu {

// Escapes control characters, marks that reorder text, and what is not UTF-8.
std::string Printable(std::string_view text);

// With its quotes. A byte that is not UTF-8 becomes U+FFFD.
std::string JsonString(std::string_view text);

// Lines up columns, and makes their cells printable. All rows have one length.
std::string Tabulate(std::vector<std::vector<std::string>> rows);

}  // namespace insitu

#endif  // COMMON_TEXT_TERMINAL_H_
