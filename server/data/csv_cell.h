// What the text of one cell stands for.
#ifndef SERVER_DATA_CSV_CELL_H_
#define SERVER_DATA_CSV_CELL_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace insitu {

inline constexpr int64_t kMicrosPerDay = 86'400'000'000;

enum class CellType : uint8_t {
  kText,
  // NA, NULL and the like: missing, unless the column holds text.
  kUsualMissing,
  kBool,
  kInteger,
  // Digits alone, too many for an int64.
  kLongInteger,
  kFloat,
  kDate,
  kTimestamp,
  kZonedTimestamp,
};

struct CellValue {
  CellType type = CellType::kText;
  // Of kBool and kInteger; days of kDate; microseconds of a timestamp.
  int64_t integer = 0;
  // Of kBool and the three types of number.
  double number = 0;
};

// Drops spaces, tabs and no-break spaces from both ends.
std::string_view TrimSpaces(std::string_view text);

// Makes 7 of 007, and -0.5 of -00.5. Other text stays as it is.
std::string WithoutLeadingZeros(std::string_view text);

// `decimal_mark` is '.' or ','; the other may separate thousands. A number with
// a leading zero, such as 007, is a code and so text.
CellValue ParseCell(std::string_view text, char decimal_mark);

}  // namespace insitu

#endif  // SERVER_DATA_CSV_CELL_H_
