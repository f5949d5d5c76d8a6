#include "server/daemon/log_lines.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "server/daemon/json.h"
#include "server/daemon/log_fields.h"

namespace insitu {
namespace {

constexpr size_t kMaxFieldBytes = 2000;

double FieldSeconds(absl::Duration time) {
  return static_cast<double>(absl::ToInt64Microseconds(time)) / 1e6;
}

// Null if it is to be left out.
Json FieldJson(const LogField& field) {
  if (const auto* number = std::get_if<int64_t>(&field.value)) return *number;
  if (const auto* time = std::get_if<absl::Duration>(&field.value)) {
    return FieldSeconds(*time);
  }
  const auto& text = std::get<std::string>(field.value);
  if (text.empty()) return nullptr;
  if (text.size() <= kMaxFieldBytes) return text;
  return text.substr(0, kMaxFieldBytes) + "...";
}

bool IsPlainWord(std::string_view text) {
  return text.size() <= kMaxFieldBytes &&
         std::ranges::all_of(text, [](char letter) {
           return absl::ascii_isgraph(letter) && letter != '"' &&
                  letter != '=' && letter != '\\';
         });
}

}  // namespace

std::string TextLogLine(const absl::LogEntry& entry) {
  std::string line(entry.text_message_with_prefix());
  auto add = [&](const LogField& field, const absl::AlphaNum& value) {
    absl::StrAppend(&line, " ", field.key, "=", value);
  };
  for (const LogField& field : LogFields::OfThisThread()) {
    if (const auto* number = std::get_if<int64_t>(&field.value)) {
      add(field, *number);
    } else if (const auto* time = std::get_if<absl::Duration>(&field.value)) {
      add(field, FieldSeconds(*time));
    } else if (const auto& text = std::get<std::string>(field.value);
               !text.empty()) {
      add(field, IsPlainWord(text) ? text : JsonText(FieldJson(field)));
    }
  }
  line += '\n';
  return line;
}

std::string JsonLogLine(const absl::LogEntry& entry) {
  Json line = Json::object();
  line["time"] = absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", entry.timestamp(),
                                  absl::UTCTimeZone());
  line["level"] =
      absl::AsciiStrToLower(absl::LogSeverityName(entry.log_severity()));
  line["message"] = entry.text_message();
  for (const LogField& field : LogFields::OfThisThread()) {
    Json value = FieldJson(field);
    if (!value.is_null()) line[field.key] = std::move(value);
  }
  line["source"] =
      absl::StrCat(entry.source_basename(), ":", entry.source_line());
  return JsonText(line) + '\n';
}

}  // namespace insitu
