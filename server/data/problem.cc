#include "server/data/problem.h"

#include <map>
#include <utility>

#include "absl/log/log.h"
#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "arrow/util/utf8.h"
#include "common/base/errors.h"

namespace insitu {
namespace {

constexpr std::string_view kFilePayload = "insitu/data/file";
constexpr std::string_view kLinePayload = "insitu/data/line";
constexpr std::string_view kFurtherLinesPayload = "insitu/data/further_lines";
constexpr std::string_view kRowPayload = "insitu/data/row";

std::string PayloadOf(const absl::Status& problem, std::string_view key) {
  return std::string(problem.GetPayload(key).value_or(absl::Cord()));
}

int64_t NumberIn(const absl::Status& problem, std::string_view key) {
  int64_t number = 0;
  return absl::SimpleAtoi(PayloadOf(problem, key), &number) ? number : 0;
}

}  // namespace

absl::Status At(const Place& place, absl::Status problem) {
  const auto attach = [&](std::string_view key, const absl::AlphaNum& value) {
    problem.SetPayload(key, absl::Cord(value.Piece()));
  };
  if (!place.file.empty()) attach(kFilePayload, place.file.native());
  if (place.line > 0) attach(kLinePayload, place.line);
  if (place.row > 0) attach(kRowPayload, place.row);
  return problem;
}

absl::Status AtLine(int64_t line, absl::Status problem) {
  return At({.line = line}, std::move(problem));
}

Place PlaceOf(const absl::Status& problem) {
  return {PayloadOf(problem, kFilePayload), NumberIn(problem, kLinePayload),
          NumberIn(problem, kRowPayload)};
}

absl::Status AlsoAtLines(const std::vector<int64_t>& lines,
                         absl::Status problem) {
  problem.SetPayload(kFurtherLinesPayload,
                     absl::Cord(absl::StrJoin(lines, " ")));
  return problem;
}

std::vector<int64_t> FurtherLinesOf(const absl::Status& problem) {
  std::vector<int64_t> lines;
  for (const std::string_view word :
       absl::StrSplit(PayloadOf(problem, kFurtherLinesPayload), ' ')) {
    if (int64_t line = 0; absl::SimpleAtoi(word, &line)) lines.push_back(line);
  }
  return lines;
}

std::string PlaceText(const std::filesystem::path& path, const Place& place) {
  std::string text = (place.file.empty() ? path : path / place.file).string();
  if (place.line > 0) absl::StrAppend(&text, ":", place.line);
  if (place.row > 0) absl::StrAppend(&text, ", row ", place.row);
  return text;
}

std::string LineSuffix(const absl::Status& problem) {
  return PlaceText({}, {.line = PlaceOf(problem).line});
}

absl::Status Report(const std::filesystem::path& path,
                    const absl::Status& problem) {
  Warn(path, {PlaceOf(problem), std::string(problem.message())});
  return {problem.code(), problem.message()};
}

void Warn(const std::filesystem::path& path, const Finding& warning) {
  LOG(WARNING) << PlaceText(path, warning.place) << ": " << warning.text;
}

absl::Status CheckDistinct(const std::vector<std::string>& names,
                           std::string_view remedy) {
  std::map<std::string_view, size_t> positions;
  for (size_t i = 0; i < names.size(); ++i) {
    const auto [first, added] = positions.emplace(names[i], i);
    if (added || names[i].empty()) continue;
    return DataError("columns ", first->second + 1, " and ", i + 1,
                     " have duplicate names; ", remedy);
  }
  return absl::OkStatus();
}

absl::Status CheckStoredNames(const std::vector<std::string>& names) {
  arrow::util::InitializeUTF8();
  for (size_t i = 0; i < names.size(); ++i) {
    if (!names[i].empty() && arrow::util::ValidateUTF8(names[i])) continue;
    return DataError("the name of column ", i + 1,
                     " is empty or not valid UTF-8; rename it");
  }
  return CheckDistinct(names, "rename one");
}

absl::Status RefuseCsvOptions(const DatasetOptions& options,
                              std::string_view format) {
  // `types` and `codes` read numbers that are stored as text.
  const bool reads_text = (!options.types.empty() || !options.codes.empty()) &&
                          (options.decimal == "." || options.decimal == ",");
  if (options.columns.empty() && options.delimiter.empty() &&
      (options.decimal.empty() || reads_text) && options.encoding.empty() &&
      options.skip_rows == 0 && options.unit_rows == 0) {
    return absl::OkStatus();
  }
  return DataError(
      "`columns`, `delimiter`, `decimal`, `encoding`, `skip_rows` and "
      "`unit_rows` are for CSV, and the file is ",
      format, "; remove them");
}

absl::Status FileChangedError() {
  return absl::AbortedError("the dataset's file changed while it was in use");
}

absl::Status UnreadableFileError() {
  return DataError(
      "the file cannot be read; check its permissions and its storage");
}

}  // namespace insitu
