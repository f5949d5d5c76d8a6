// Dates and times in a format that a site declares.
#ifndef SERVER_DATA_DATE_FORMAT_H_
#define SERVER_DATA_DATE_FORMAT_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/data/csv_cell.h"

namespace insitu {

class DateFormat {
 public:
  // Of strptime's fields, or "excel" for a spreadsheet's count of days. Empty
  // unless it has a year, a month and a day, and only known fields.
  static std::optional<DateFormat> Of(std::string_view format);

  // kDate, kTimestamp or kZonedTimestamp.
  CellType type() const { return type_; }
  // Of that type, or kText if the text is no such date.
  CellValue Parse(std::string_view text) const;

 private:
  // Empty for a count of days.
  std::string pattern_;
  // For each run of digits in a date, its length, or 0 if that may vary.
  std::vector<size_t> digit_counts_;
  CellType type_ = CellType::kDate;
};

// The formats in which `text` is a date, as in "`%d/%m/%Y` or `%m/%d/%Y`", or
// nothing.
std::string LikelyDateFormats(std::string_view text);

}  // namespace insitu

#endif  // SERVER_DATA_DATE_FORMAT_H_
