#include "server/data/cell_converter.h"

#include <cmath>
#include <utility>

#include "absl/strings/match.h"
#include "common/base/errors.h"
#include "common/types/column_kinds.h"
#include "server/data/cell_text.h"
#include "server/data/csv_types.h"

namespace insitu {
namespace {

// Up to here, every whole number is a float64.
constexpr double kMaxExactInteger = 0x1p53;

// One text for all spellings of a value, or nothing if it is not a value.
std::string ValueKey(const CellValue& value) {
  if (value.type == CellType::kBool) return value.integer != 0 ? "T" : "F";
  if (value.type == CellType::kInteger) return absl::StrCat(value.integer);
  return value.type == CellType::kFloat ? NumberText(value.number) : "";
}

}  // namespace

absl::StatusOr<CellConverter> CellConverter::Create(
    const ColumnSchema& stored, const ColumnRules& rules, MissingCodes missing,
    std::optional<char> decimal_mark) {
  CellConverter made;
  made.stored_ = stored;
  made.missing_ = std::move(missing);
  if (stored.kind == ColumnKind::kString) made.decimal_mark_ = decimal_mark;
  const std::string& name = stored.name;
  if (rules.date_format != nullptr) {
    made.date_format_ = DateFormat::Of(*rules.date_format);
    if (!made.date_format_) {
      return DataError("the format of `", name,
                       "` in `dates` must be `excel`, or have one year (%Y, "
                       "%y), month (%m, %b, %B) and day (%d), and no other "
                       "fields than %H, %I with %p, %M, %S and %z");
    }
    const CellType type = made.date_format_->type();
    made.schema_ = PlainSchema(
        name,
        type == CellType::kDate ? ColumnKind::kDate : ColumnKind::kTimestamp,
        type == CellType::kZonedTimestamp);
    if (rules.type != nullptr && type != CellType::kZonedTimestamp &&
        IsInstant(*rules.type)) {
      made.schema_ = PlainSchema(name, *rules.type);
    }
    if (rules.codes != nullptr ||
        (rules.type != nullptr && *rules.type != made.schema_.kind)) {
      return DataError("column `", name, "` is in `dates`; take it out of `",
                       rules.codes != nullptr ? "codes" : "types", "`");
    }
  } else if (rules.codes != nullptr) {
    RETURN_IF_ERROR(made.SetCodes(*rules.codes, rules.type));
  } else {
    made.schema_ = PlainSchema(name, *rules.type);
  }
  return made;
}

absl::Status CellConverter::SetCodes(const Codes& codes,
                                     const ColumnKind* type) {
  ColumnEvidence evidence;
  for (const auto& [code, meaning] : codes) {
    evidence.Add(meaning.value_or(""), MissingCodes());
  }
  schema_ = type != nullptr ? PlainSchema(stored_.name, *type)
                            : evidence.Schema(stored_.name, '.');
  Cells trial;
  trial.Reset(schema_.kind, 1);
  for (const auto& [code, text] : codes) {
    Meaning meaning = {text.value_or(""), {CellType::kUsualMissing}};
    if (!meaning.text.empty()) {
      meaning.value = schema_.kind == ColumnKind::kString
                          ? CellValue()
                          : ParseCell(meaning.text, '.');
    }
    if (schema_.kind != ColumnKind::kString &&
        !Store(meaning.value, trial, 0)) {
      return DataError("`codes` gives column `", stored_.name,
                       "` a value that is not of its type in `types`");
    }
    if (const std::string key = ValueKey(ParseCell(code, '.')); !key.empty()) {
      const auto [entry, is_new] = codes_by_value_.try_emplace(key, code);
      if (!is_new && !entry->second.empty() &&
          codes.at(entry->second) != text) {
        entry->second.clear();
      }
    }
    codes_[code] = std::move(meaning);
  }
  return absl::OkStatus();
}

void CellConverter::Convert(const Cells& from, Cells& to,
                            std::vector<size_t>& faults) const {
  to.Reset(schema_.kind, from.present.size());
  std::string spelled;
  for (size_t row = 0; row < from.present.size(); ++row) {
    if (from.present[row] == 0 ||
        (stored_.kind == ColumnKind::kFloat && std::isnan(from.numbers[row]))) {
      to.SetMissing(row);
      continue;
    }
    const bool is_text = stored_.kind == ColumnKind::kString;
    if (!is_text) spelled = CellText(stored_, from, row);
    if (!ConvertText(TrimSpaces(is_text ? from.texts[row] : spelled), to,
                     row)) {
      to.SetMissing(row);
      faults.push_back(row);
    }
  }
}

CellValue CellConverter::Parse(std::string_view text) const {
  if (!decimal_mark_ && absl::StrContains(text, ',')) return {};
  return ParseCell(text, decimal_mark_.value_or('.'));
}

bool CellConverter::ConvertText(std::string_view text, Cells& to,
                                size_t row) const {
  if (codes_.empty() && schema_.kind == ColumnKind::kString) {
    to.texts[row] = text;
    return true;
  }
  // Among codes, 01 is not 1.
  CellValue value =
      Parse(codes_.empty() ? WithoutLeadingZeros(text) : std::string(text));
  if (text.empty() || missing_.CoversText(text) ||
      missing_.CoversValue(value)) {
    value.type = CellType::kUsualMissing;
  } else if (const Meaning* meaning = FindCode(text)) {
    value = meaning->value;
    if (value.type == CellType::kText) {
      to.texts[row] = meaning->text;
      return true;
    }
  } else if (value.type != CellType::kUsualMissing) {
    if (!codes_.empty()) return false;
    if (date_format_) value = date_format_->Parse(text);
    if (missing_.CoversValue(value)) value.type = CellType::kUsualMissing;
  }
  return Store(value, to, row);
}

const CellConverter::Meaning* CellConverter::FindCode(
    std::string_view text) const {
  if (codes_.empty()) return nullptr;
  auto found = codes_.find(text);
  if (found == codes_.end()) {
    const auto same = codes_by_value_.find(ValueKey(Parse(text)));
    if (same == codes_by_value_.end() || same->second.empty()) return nullptr;
    found = codes_.find(same->second);
  }
  return &found->second;
}

bool CellConverter::Store(const CellValue& value, Cells& to, size_t row) const {
  using enum CellType;
  if (value.type == kUsualMissing) {
    to.SetMissing(row);
    return true;
  }
  const bool whole = value.type == kFloat &&
                     std::abs(value.number) <= kMaxExactInteger &&
                     value.number == std::trunc(value.number);
  int64_t integer = whole ? static_cast<int64_t>(value.number) : value.integer;
  const bool is_integer =
      whole || value.type == kInteger || value.type == kBool;
  bool fits = false;
  switch (schema_.kind) {
    case ColumnKind::kBool:
      fits = is_integer && (integer == 0 || integer == 1);
      break;
    case ColumnKind::kInteger:
      fits = is_integer;
      break;
    case ColumnKind::kFloat:
      fits = is_integer || value.type == kFloat || value.type == kLongInteger;
      break;
    case ColumnKind::kDate:
      // Spreadsheets and pandas keep a date as its midnight.
      fits = value.type == kDate ||
             (value.type == kTimestamp && integer % kMicrosPerDay == 0);
      if (value.type == kTimestamp) integer /= kMicrosPerDay;
      break;
    case ColumnKind::kTimestamp:
      fits = HasTimeZone(schema_)
                 ? value.type == kZonedTimestamp
                 : value.type == kDate || value.type == kTimestamp;
      if (value.type == kDate) integer *= kMicrosPerDay;
      break;
    default:
      break;
  }
  if (!to.numbers.empty()) to.numbers[row] = value.number;
  if (!to.integers.empty()) to.integers[row] = integer;
  return fits;
}

absl::Status CellConverter::Fault() const {
  const std::string column = absl::StrCat("column `", schema_.name, "` has ");
  if (!codes_.empty()) {
    return DataError(column,
                     "a value that `codes` does not list; add it there, or to "
                     "`missing`");
  }
  if (date_format_) {
    return DataError(column,
                     "a cell that is no date in its format in `dates`; check "
                     "the order of day and month, leading zeros and any time "
                     "of day, or list it in `missing`");
  }
  std::string_view remedy = "give its meaning in `codes`";
  if (schema_.kind == ColumnKind::kFloat) remedy = "check `decimal`";
  if (IsInstant(schema_.kind)) {
    remedy = "give its format in `dates`";
  }
  return DataError(
      column, "a cell that is not one of the ", ContentOf(schema_.kind),
      " that `types` declares; mend it, list it in `missing`, or ", remedy);
}

}  // namespace insitu
