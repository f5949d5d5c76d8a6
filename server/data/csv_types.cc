#include "server/data/csv_types.h"

#include <cmath>
#include <utility>

#include "absl/strings/match.h"
#include "common/base/errors.h"

namespace insitu {
namespace {

template <typename... Types>
constexpr uint32_t SetOf(Types... types) {
  return ((1U << static_cast<unsigned>(types)) | ...);
}

ColumnKind KindOf(uint32_t seen) {
  using enum CellType;
  seen &= ~SetOf(kUsualMissing);
  const auto within = [&](uint32_t types) { return (seen & ~types) == 0; };
  if (seen == 0) return ColumnKind::kNull;
  if (within(SetOf(kInteger))) return ColumnKind::kInteger;
  // Unless fractions show them to be measurements, these are identifiers, which
  // rounding would merge.
  if (within(SetOf(kInteger, kLongInteger))) return ColumnKind::kString;
  if (within(SetOf(kInteger, kLongInteger, kFloat))) return ColumnKind::kFloat;
  if (within(SetOf(kBool))) return ColumnKind::kBool;
  if (within(SetOf(kDate))) return ColumnKind::kDate;
  if (within(SetOf(kDate, kTimestamp)) || within(SetOf(kZonedTimestamp))) {
    return ColumnKind::kTimestamp;
  }
  return ColumnKind::kString;
}

bool IsNumeric(ColumnKind kind) {
  return kind == ColumnKind::kInteger || kind == ColumnKind::kFloat;
}

}  // namespace

void ColumnEvidence::Reading::Add(const CellValue& value,
                                  const MissingCodes& missing) {
  if (missing.CoversValue(value)) return;
  types |= SetOf(value.type);
  sum_before_last += std::exchange(last, value.number);
}

void ColumnEvidence::Add(std::string_view text, const MissingCodes& missing) {
  if (text.empty() || missing.CoversText(text)) return;
  const CellValue value = ParseCell(text, '.');
  with_point_.Add(value, missing);
  // Most columns soon rule out the comma, and are then parsed only once.
  if (Saw(CellType::kText, ',') && !Saw(CellType::kText, '.')) return;
  const bool point =
      value.type != CellType::kUsualMissing && absl::StrContains(text, '.');
  const bool comma = absl::StrContains(text, ',');
  with_comma_.Add(point || comma ? ParseCell(text, ',') : value, missing);
  saw_point_ |= point;
  saw_comma_ |= comma;
}

ColumnKind ColumnEvidence::Kind(char decimal_mark) const {
  return KindOf(With(decimal_mark).types);
}

ColumnSchema ColumnEvidence::Schema(std::string name, char decimal_mark) const {
  return PlainSchema(std::move(name), Kind(decimal_mark),
                     Saw(CellType::kZonedTimestamp, decimal_mark));
}

ColumnSchema PlainSchema(std::string name, ColumnKind kind,
                         bool has_time_zone) {
  ColumnSchema schema{std::move(name), kind};
  switch (schema.kind) {
    case ColumnKind::kBool:
      schema.arrow_type = "bool";
      break;
    case ColumnKind::kInteger:
      schema.arrow_type = "int64";
      break;
    case ColumnKind::kFloat:
      schema.arrow_type = "double";
      break;
    case ColumnKind::kString:
      schema.arrow_type = "string";
      break;
    case ColumnKind::kDate:
      schema.arrow_type = "date32[day]";
      break;
    case ColumnKind::kTimestamp:
      schema.arrow_type =
          has_time_zone ? "timestamp[us, tz=UTC]" : "timestamp[us]";
      break;
    case ColumnKind::kNull:
    case ColumnKind::kUnsupported:
      schema.arrow_type = "null";
  }
  return schema;
}

bool ColumnEvidence::Saw(CellType type, char decimal_mark) const {
  return (With(decimal_mark).types & SetOf(type)) != 0;
}

bool ColumnEvidence::OnlyText(char decimal_mark) const {
  return (With(decimal_mark).types &
          ~SetOf(CellType::kText, CellType::kUsualMissing)) == 0;
}

bool ColumnEvidence::EndsWithSum(char decimal_mark) const {
  // A spreadsheet adds up the numbers as they were before it rounded them.
  constexpr double kTolerance = 0.01;
  const Reading& reading = With(decimal_mark);
  return std::abs(reading.sum_before_last - reading.last) <
         kTolerance * std::abs(reading.last);
}

bool ColumnEvidence::Needs(char decimal_mark) const {
  return IsNumeric(Kind(decimal_mark)) &&
         !IsNumeric(Kind(decimal_mark == '.' ? ',' : '.'));
}

bool ColumnEvidence::IsAmbiguous(char written) const {
  return (written == '.' ? saw_point_ : saw_comma_) && IsNumeric(Kind('.')) &&
         IsNumeric(Kind(','));
}

absl::StatusOr<char> ChooseDecimalMark(
    const std::vector<ColumnEvidence>& columns,
    const std::vector<std::string>& names, char delimiter) {
  const auto first = [&](auto test, char mark) -> const std::string* {
    for (size_t i = 0; i < columns.size(); ++i) {
      if ((columns[i].*test)(mark)) return &names[i];
    }
    return nullptr;
  };
  const std::string* point = first(&ColumnEvidence::Needs, '.');
  const std::string* comma = first(&ColumnEvidence::Needs, ',');
  const std::string* doubt = first(&ColumnEvidence::IsAmbiguous, ',');
  if (delimiter == ',') {
    // Points are the rule here, and "1,2" may well be a list.
    if (point != nullptr) return '.';
    if (comma != nullptr) doubt = comma;
  } else if (point != nullptr && comma != nullptr) {
    return DataError("column `", *point, "` has decimal points and column `",
                     *comma, "` decimal commas; set `decimal` to \".\" or ",
                     "\",\", and the other column is read as text");
  } else if (point != nullptr || comma != nullptr) {
    return point != nullptr ? '.' : ',';
  } else if (doubt == nullptr) {
    doubt = first(&ColumnEvidence::IsAmbiguous, '.');
  }
  if (doubt == nullptr) return '.';
  return DataError("column `", *doubt,
                   "` is ambiguous: its points or commas may or may not be "
                   "decimal marks; set `decimal` to \".\" or \",\"");
}

}  // namespace insitu
