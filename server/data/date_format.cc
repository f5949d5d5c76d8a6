#include "server/data/date_format.h"

#include <algorithm>
#include <array>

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
  return made;
}

CellValue DateFormat::Parse(std::string_view text) const {
  if (pattern_.empty()) return ParseSerialDay(text);
  absl::Time time;
  if (!absl::ParseTime(pattern_, text, &time, nullptr) ||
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
  const size_t at = text.find_first_of("/.- ");
  if (at == std::string_view::npos) return "";
  std::string formats;
  for (const std::string_view order : kOrders) {
    for (const std::string_view time : kTimes) {
      const std::string format = absl::StrCat(
          absl::StrReplaceAll(order, {{"_", text.substr(at, 1)}}), time);
      if (DateFormat::Of(format)->Parse(text).type == CellType::kText) continue;
      absl::StrAppend(&formats, formats.empty() ? "`" : " or `", format, "`");
    }
  }
  return formats;
}

}  // namespace insitu
