#include "server/data/csv_cell.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "arrow/util/value_parsing.h"

namespace insitu {
namespace {

constexpr std::string_view kNoBreakSpace = "\u00a0";
constexpr std::string_view kNarrowSpace = "\u202f";
constexpr std::string_view kMinusSign = "\u2212";
constexpr size_t kIsoDateLength = 10;

constexpr std::array<std::string_view, 9> kUsualMissing = {
    "NA", "N/A", "#N/A", "<NA>", "NaN", "NaT", "NULL", "\\N", "."};

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

size_t LeadingDigits(std::string_view text) {
  return std::ranges::find_if_not(text, IsDigit) - text.begin();
}

// Of a number without sign or separators, whose decimal mark is a point.
std::optional<CellValue> ParseMagnitude(std::string_view text, bool negative) {
  const size_t digits = LeadingDigits(text);
  if (digits > 1 && text[0] == '0') return std::nullopt;
  const char* begin = text.data();
  const char* end = begin + text.size();
  const bool whole = digits == text.size();
  uint64_t magnitude = 0;
  if (whole && std::from_chars(begin, end, magnitude).ec == std::errc() &&
      magnitude <= uint64_t{INT64_MAX} + (negative ? 1 : 0)) {
    const auto value = static_cast<int64_t>(negative ? -magnitude : magnitude);
    return CellValue{CellType::kInteger, value, static_cast<double>(value)};
  }
  double number = 0;
  const auto [stop, error] = std::from_chars(begin, end, number);
  if (error != std::errc() || stop != end) return std::nullopt;
  return CellValue{whole ? CellType::kLongInteger : CellType::kFloat, 0,
                   negative ? -number : number};
}

// Moves the digits of "1,234,567" from `text` to the result.
std::string ConsumeGroups(std::string_view& text, char decimal_mark) {
  std::string digits(text.substr(0, LeadingDigits(text)));
  text.remove_prefix(digits.size());
  if (digits.empty() || digits.size() > 3 || digits[0] == '0') return digits;
  const std::array<std::string_view, 4> separators = {
      decimal_mark == '.' ? "," : ".", "'", kNoBreakSpace, kNarrowSpace};
  for (const std::string_view separator : separators) {
    if (!text.starts_with(separator)) continue;
    while (text.starts_with(separator) &&
           LeadingDigits(text.substr(separator.size())) == 3) {
      digits += text.substr(separator.size(), 3);
      text.remove_prefix(separator.size() + 3);
    }
    break;
  }
  return digits;
}

std::optional<CellValue> ParseNumber(std::string_view text, char decimal_mark) {
  const bool negative =
      absl::ConsumePrefix(&text, "-") || absl::ConsumePrefix(&text, kMinusSign);
  if (!negative) absl::ConsumePrefix(&text, "+");
  if (text.empty()) return std::nullopt;
  if (!IsDigit(text[0]) && text[0] != decimal_mark) {
    const bool infinite = absl::EqualsIgnoreCase(text, "inf") ||
                          absl::EqualsIgnoreCase(text, "infinity");
    return infinite ? ParseMagnitude(text, negative) : std::nullopt;
  }
  if (decimal_mark == '.') {
    if (auto value = ParseMagnitude(text, negative)) return value;
  }
  std::string plain = ConsumeGroups(text, decimal_mark);
  if (text.starts_with(decimal_mark)) {
    plain += '.';
    text.remove_prefix(1);
  }
  if (absl::StrContains(text, '.')) return std::nullopt;
  return ParseMagnitude(plain.append(text), negative);
}

// Most cells of a large file are like -12.5, and need none of the other rules.
// Their sign is a toss-up, so nothing here branches on it.
bool ParsePlainFraction(std::string_view text, double& number) {
  if (text.size() < 3) return false;
  const std::string_view magnitude = text.substr(text[0] == '-' ? 1 : 0);
  const size_t digits = LeadingDigits(magnitude);
  if (digits == 0 || (digits > 1 && magnitude[0] == '0') ||
      !magnitude.substr(digits).starts_with('.')) {
    return false;
  }
  const char* begin = magnitude.data();
  const char* end = begin + magnitude.size();
  const auto [stop, error] = std::from_chars(begin, end, number);
  number *= 1 - 2 * static_cast<double>(text.size() - magnitude.size());
  return error == std::errc() && stop == end;
}

std::optional<CellValue> ParseIsoTime(std::string_view text) {
  if (text.size() < kIsoDateLength || text[4] != '-') return std::nullopt;
  static const auto& parser =
      *new std::shared_ptr(arrow::TimestampParser::MakeISO8601());
  int64_t time = 0;
  bool zoned = false;
  const auto parse = [&](arrow::TimeUnit::type unit) {
    return (*parser)(text.data(), text.size(), unit, &time, &zoned);
  };
  if (!parse(arrow::TimeUnit::MICRO)) {
    if (!parse(arrow::TimeUnit::NANO)) return std::nullopt;
    time = time / 1000 - (time % 1000 < 0 ? 1 : 0);
  }
  if (text.size() == kIsoDateLength) {
    return CellValue{CellType::kDate, time / kMicrosPerDay};
  }
  return CellValue{zoned ? CellType::kZonedTimestamp : CellType::kTimestamp,
                   time};
}

}  // namespace

std::string_view TrimSpaces(std::string_view text) {
  const auto is_visible = [](char c) {
    return static_cast<signed char>(c) > ' ';
  };
  if (text.empty() || (is_visible(text.front()) && is_visible(text.back()))) {
    return text;
  }
  while (absl::ConsumePrefix(&text, " ") || absl::ConsumePrefix(&text, "\t") ||
         absl::ConsumePrefix(&text, kNoBreakSpace)) {
  }
  while (absl::ConsumeSuffix(&text, " ") || absl::ConsumeSuffix(&text, "\t") ||
         absl::ConsumeSuffix(&text, kNoBreakSpace)) {
  }
  return text;
}

std::string WithoutLeadingZeros(std::string_view text) {
  std::string plain(text);
  const size_t start = text.starts_with('-') || text.starts_with('+') ? 1 : 0;
  const size_t digits = LeadingDigits(text.substr(start));
  // Year 1, as in 0001-01-01.
  if (digits < 2 || text.substr(start + digits).starts_with('-')) return plain;
  const size_t first =
      std::min(text.find_first_not_of('0', start), start + digits - 1);
  return plain.erase(start, first - start);
}

CellValue ParseCell(std::string_view text, char decimal_mark) {
  if (double number = 0;
      decimal_mark == '.' && ParsePlainFraction(text, number)) {
    return {CellType::kFloat, 0, number};
  }
  if (auto value = ParseIsoTime(text)) return *value;
  if (auto value = ParseNumber(text, decimal_mark)) return *value;
  if (absl::EqualsIgnoreCase(text, "true")) return {CellType::kBool, 1, 1};
  if (absl::EqualsIgnoreCase(text, "false")) return {CellType::kBool, 0, 0};
  for (const std::string_view spelling : kUsualMissing) {
    if (absl::EqualsIgnoreCase(text, spelling)) {
      return {CellType::kUsualMissing};
    }
  }
  return {};
}

}  // namespace insitu
