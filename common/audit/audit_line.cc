#include "common/audit/audit_line.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "common/base/errors.h"
#include "common/base/sha256.h"
#include "google/protobuf/util/json_util.h"
#include "utf8_validity.h"

namespace insitu {
namespace {

constexpr int kSegmentNameDigits = 16;
constexpr std::string_view kSegmentExtension = ".jsonl";

std::string LineEndFor(std::string_view hash) {
  return absl::StrCat(R"(,"hash":")", hash, R"("})");
}

}  // namespace

std::string BoundedText(std::string_view text, size_t max_bytes) {
  std::string bounded;
  while (!text.empty() && bounded.size() < max_bytes) {
    const size_t valid = utf8_range::SpanStructurallyValid(
        text.substr(0, max_bytes - bounded.size()));
    if (valid > 0) {
      bounded += text.substr(0, valid);
    } else if (utf8_range::SpanStructurallyValid(text.substr(0, 4)) > 0) {
      break;  // The bound falls inside this character.
    } else {
      bounded += absl::CHexEscape(text.substr(0, 1));
    }
    text.remove_prefix(std::max<size_t>(valid, 1));
  }
  if (!text.empty()) bounded += "...";
  return bounded;
}

absl::StatusOr<std::string> AuditJson(
    const google::protobuf::Message& message) {
  std::string json;
  RETURN_IF_ERROR(google::protobuf::util::MessageToJsonString(
      message, &json,
      {.preserve_proto_field_names = true, .unquote_int64_if_possible = true}));
  return json;
}

absl::StatusOr<std::string> SealAuditLine(const AuditHead& head,
                                          AuditRecord& record) {
  record.set_version(kAuditFormatVersion);
  record.set_number(head.number + 1);
  record.set_time(absl::FormatTime("%Y-%m-%d%ET%H:%M:%E6SZ", absl::Now(),
                                   absl::UTCTimeZone()));
  record.set_previous(head.hash);
  record.clear_hash();
  ASSIGN_OR_RETURN(std::string line, AuditJson(record));
  line.pop_back();  // The closing brace.
  record.set_hash(Sha256Hex(line));
  absl::StrAppend(&line, LineEndFor(record.hash()), "\n");
  if (line.size() > kMaxAuditLineBytes) {
    return absl::OutOfRangeError("a record is too long");
  }
  return line;
}

absl::StatusOr<AuditRecord> ParseAuditLine(std::string_view line) {
  AuditRecord record;
  if (line.ends_with('\r')) {
    return absl::DataLossError(
        "it ends in a carriage return, as after a copy or an editor that "
        "changes line ends");
  }
  if (!google::protobuf::util::JsonStringToMessage(
           line, &record, {.ignore_unknown_fields = true})
           .ok() ||
      record.version() == 0) {
    return absl::DataLossError("it is not a record");
  }
  const std::string end = LineEndFor(record.hash());
  if (!line.ends_with(end) ||
      Sha256Hex(line.substr(0, line.size() - end.size())) != record.hash()) {
    return absl::DataLossError("it does not match its own hash");
  }
  if (record.version() > kAuditFormatVersion) {
    return absl::UnimplementedError(
        absl::StrCat("it has format version ", record.version(),
                     "; this build reads up to ", kAuditFormatVersion));
  }
  return record;
}

AuditOpening::Torn DescribeTorn(std::string_view bytes) {
  AuditOpening::Torn torn;
  torn.set_bytes(bytes.size());
  torn.set_sha256(Sha256Hex(bytes));
  return torn;
}

std::string AuditSegmentName(uint64_t first_number) {
  return absl::StrFormat("%0*d%s", kSegmentNameDigits, first_number,
                         kSegmentExtension);
}

absl::StatusOr<std::vector<std::filesystem::path>> ListAuditSegments(
    const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> segments;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end;
       !error && entry != end; entry.increment(error)) {
    const std::string stem = entry->path().stem();
    if (entry->path().extension() == kSegmentExtension &&
        stem.size() == kSegmentNameDigits &&
        std::ranges::all_of(stem, absl::ascii_isdigit)) {
      segments.push_back(entry->path());
    }
  }
  if (error) return DataError("cannot list the folder: ", error.message());
  std::ranges::sort(segments);
  return segments;
}

}  // namespace insitu
