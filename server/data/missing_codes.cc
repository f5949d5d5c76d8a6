#include "server/data/missing_codes.h"

#include "common/base/errors.h"
#include "server/data/column_settings.h"

namespace insitu {
namespace {

bool IsNumber(CellType type) {
  return type == CellType::kInteger || type == CellType::kLongInteger ||
         type == CellType::kFloat;
}

bool IsTimestamp(CellType type) {
  return type == CellType::kTimestamp || type == CellType::kZonedTimestamp;
}

bool SameValue(const CellValue& a, const CellValue& b) {
  if (IsNumber(a.type) && IsNumber(b.type) &&
      (a.type != CellType::kInteger || b.type != CellType::kInteger)) {
    return a.number == b.number;
  }
  return a.integer == b.integer &&
         (a.type == b.type || (IsTimestamp(a.type) && IsTimestamp(b.type)));
}

CellValue ValueAt(ColumnKind kind, const Cells& cells, size_t row) {
  if (kind == ColumnKind::kFloat) {
    return {CellType::kFloat, 0, cells.numbers[row]};
  }
  const int64_t integer = cells.integers[row];
  if (kind == ColumnKind::kBool) return {CellType::kBool, integer};
  if (kind == ColumnKind::kDate) return {CellType::kDate, integer};
  if (kind == ColumnKind::kTimestamp) return {CellType::kTimestamp, integer};
  return {cells.ExceedsInt64(row) ? CellType::kLongInteger : CellType::kInteger,
          integer, cells.numbers[row]};
}

}  // namespace

absl::StatusOr<std::vector<MissingCodes>> MissingCodes::ForColumns(
    const DatasetOptions& options, const std::vector<std::string>& names) {
  std::vector<MissingCodes> codes(names.size());
  for (const auto& [key, spellings] : options.missing) {
    size_t first = 0;
    size_t end = names.size();
    if (key != "*") {
      ASSIGN_OR_RETURN(first, NamedColumn(names, "missing", key));
      end = first + 1;
    }
    for (size_t i = first; i < end; ++i) {
      for (const std::string& spelling : spellings) codes[i].Add(spelling);
    }
  }
  return codes;
}

void MissingCodes::Add(const std::string& spelling) {
  texts_.push_back(spelling);
  const CellValue value = ParseCell(spelling, '.');
  if (value.type == CellType::kText || value.type == CellType::kUsualMissing) {
    return;
  }
  values_.push_back(value);
  if (value.type == CellType::kDate) {
    values_.push_back({CellType::kTimestamp, value.integer * kMicrosPerDay});
  }
}

void MissingCodes::RoundTo(const ColumnSchema& column) {
  for (CellValue& value : values_) {
    if (column.arrow_type == "float") {
      value.number = static_cast<float>(value.number);
    } else if (column.arrow_type == "halffloat") {
      value.number = static_cast<double>(static_cast<_Float16>(value.number));
    }
  }
}

bool MissingCodes::CoversValue(const CellValue& value) const {
  return std::ranges::any_of(
      values_, [&](const CellValue& code) { return SameValue(code, value); });
}

void MissingCodes::Apply(ColumnKind kind, Cells& cells) const {
  if (texts_.empty()) return;
  for (size_t row = 0; row < cells.present.size(); ++row) {
    if (kind == ColumnKind::kString ? CoversText(cells.texts[row])
                                    : CoversValue(ValueAt(kind, cells, row))) {
      cells.SetMissing(row);
    }
  }
}

}  // namespace insitu
