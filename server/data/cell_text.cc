#include "server/data/cell_text.h"

#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "common/types/column_kinds.h"
#include "server/data/csv_types.h"

namespace insitu {
namespace {

template <typename Float>
std::string ShortestText(Float number) {
  if (std::abs(number) < 0x1p63 && number == std::trunc(number)) {
    return absl::StrCat(static_cast<int64_t>(number));
  }
  std::array<char, 32> digits{};
  return {
      digits.data(),
      std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr};
}

}  // namespace

std::string NumberText(double number) { return ShortestText(number); }

std::string TimeText(const ColumnSchema& column, int64_t value) {
  if (column.kind == ColumnKind::kDate) {
    return absl::FormatTime("%E4Y-%m-%d",
                            absl::UnixEpoch() + absl::Hours(24) * value,
                            absl::UTCTimeZone());
  }
  return absl::FormatTime("%E4Y-%m-%d %H:%M:%E*S", absl::FromUnixMicros(value),
                          absl::UTCTimeZone()) +
         (HasTimeZone(column) ? "Z" : "");
}

std::string CellText(const ColumnSchema& column, const Cells& cells,
                     size_t row) {
  switch (column.kind) {
    case ColumnKind::kBool:
      return cells.integers[row] != 0 ? "true" : "false";
    case ColumnKind::kInteger:
      return cells.ExceedsInt64(row)
                 ? absl::StrCat(static_cast<uint64_t>(cells.integers[row]))
                 : absl::StrCat(cells.integers[row]);
    case ColumnKind::kFloat:
      // Widened, a float32 of 250.1 is 250.10000610351562.
      return column.arrow_type == "float"
                 ? ShortestText(static_cast<float>(cells.numbers[row]))
                 : NumberText(cells.numbers[row]);
    case ColumnKind::kString:
      return cells.texts[row];
    default:
      return TimeText(column, cells.integers[row]);
  }
}

}  // namespace insitu
