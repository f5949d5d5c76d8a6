#include "server/data/date_format.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"

namespace insitu {
namespace {

// Before 1 March 1900, spreadsheets disagree by a day.
constexpr double kFirstSerialDay = 61;
constexpr double kLastSerialDay = 2'958'465;
constexpr int64_t kSerialDayOfEpoch = 25'569;

CellValue ParseSerialDay(std::string_view text) {
  const CellValue day = ParseCell(text, '.');
  if (day.number < kFirstSerialDay || day.number > kLastSerialDay) return {};
  const auto whole = static_cast<int64_t>(day.number);
  if (static_cast<double>(whole) != day.number) return {};
  return {CellType::kDate, whole - kSerialDayOfEpoch};
}

// A field may lack its leading zero only between separators: 10124 in %d%m%y
// would be 10 December 2004.
std::vector<size_t> DigitCountsOf(std::string_view format) {
  std::vector<size_t> counts;
  size_t run = 0;
  for (size_t i = 0; i < format.size(); ++i) {
    const char field = format[i] == '%' ? format[++i] : ' ';
    const bool is_digit = absl::ascii_isdigit(format[i]);
    if (!is_digit && !absl::StrContains("YymdHIMS", field)) {
      run = 0;
      continue;
    }
    if (run == 0) counts.push_back(0);
    const bool is_fixed = run > 0 || field == 'y';
    run += is_digit ? 1 : 2;
    if (field == 'Y') run += 2;
    if (is_fixed) counts.back() = run;
  }
  return counts;
}

bool HasDigitCounts(std::string_view text, const std::vector<size_t>& counts) {
  const auto is_digit = [](char c) { return absl::ascii_isdigit(c); };
  for (const size_t count : counts) {
    text.remove_prefix(std::ranges::find_if(text, is_digit) - text.begin());
    const size_t run = std::ranges::find_if_not(text, is_digit) - text.begin();
    if (count != 0 && run != count) return false;
    text.remove_prefix(run);
  }
  return true;
}

}  // namespace

std::optional<DateFormat> DateFormat::Of(std::string_view format) {
  DateFormat made;
  if (format == "excel") return made;
  std::string fields;
  for (size_t i = 0; i < format.size(); ++i) {
    if (format[i] != '%') continue;
    ++i;
    if (i == format.size() || !absl::StrContains("YymbBdHIpMSz", format[i])) {
      return std::nullopt;
    }
    fields += format[i];
  }
  const auto count = [&](std::string_view letters) {
    return std::ranges::count_if(
        fields, [&](char field) { return absl::StrContains(letters, field); });
  };
  if (count("Yy") != 1 || count("mbB") != 1 || count("d") != 1 ||
      count("I") != count("p") || count("MSz") > 3 * count("HI")) {
    return std::nullopt;
  }
  if (count("HI") > 0) {
    made.type_ =
        count("z") > 0 ? CellType::kZonedTimestamp : CellType::kTimestamp;
  }
  // A year has four digits, so that 24 is not the year 24. Seconds may have a
  // fraction, and an offset a colon.
  made.pattern_ = absl::StrReplaceAll(
      format, {{"%Y", "%E4Y"}, {"%S", "%E*S"}, {"%z", "%Ez"}});
  made.digit_counts_ = DigitCountsOf(format);
  return made;
}

CellValue DateFormat::Parse(std::string_view text) const {
  if (pattern_.empty()) return ParseSerialDay(text);
  absl::Time time;
  if (!HasDigitCounts(text, digit_counts_) ||
      !absl::ParseTime(pattern_, text, &time, nullptr) ||
      time == absl::InfiniteFuture() || time == absl::InfinitePast()) {
    return {};
  }
  const int64_t micros = absl::ToUnixMicros(time);
  return {type_, type_ == CellType::kDate ? micros / kMicrosPerDay : micros};
}

std::string LikelyDateFormats(std::string_view text) {
  constexpr std::array<std::string_view, 10> kOrders = {
      "%d_%m_%Y", "%m_%d_%Y", "%Y_%m_%d", "%d_%m_%y",  "%m_%d_%y",
      "%d_%b_%Y", "%d_%b_%y", "%b_%d_%Y", "%b_%d, %Y", "%d. %b %Y"};
  constexpr std::array<std::string_view, 5> kTimes = {
      "", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"};
  if (text.find_first_of("0123456789") == std::string_view::npos) return "";
  // Stata and SAS write 01feb2024.
  const bool is_packed = text.size() > 2 && absl::ascii_isdigit(text[1]) &&
                         absl::ascii_isalpha(text[2]);
  const size_t at = is_packed ? 0 : text.find_first_of("/.- ");
  if (at == std::string_view::npos) return "";
  const std::string_view separator = text.substr(at, is_packed ? 0 : 1);
  std::string formats;
  for (const std::string_view order : kOrders) {
    for (const std::string_view time : kTimes) {
      const std::string format =
          absl::StrCat(absl::StrReplaceAll(order, {{"_", separator}}), time);
      if (DateFormat::Of(format)->Parse(text).type == CellType::kText) continue;
      absl::StrAppend(&formats, formats.empty() ? "`" : " or `", format, "`");
    }
  }
  return formats;
}

}  // namespace insitu
