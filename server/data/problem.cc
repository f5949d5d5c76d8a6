#include "server/data/problem.h"

#include <map>

#include "absl/log/log.h"
#include "absl/strings/cord.h"
#include "arrow/util/utf8.h"
#include "common/base/errors.h"

namespace insitu {
namespace {

constexpr std::string_view kLinePayload = "insitu/data/line";

}  // namespace

absl::Status AtLine(int64_t line, absl::Status problem) {
  problem.SetPayload(kLinePayload, absl::Cord(absl::StrCat(":", line)));
  return problem;
}

std::string LineSuffix(const absl::Status& problem) {
  return std::string(problem.GetPayload(kLinePayload).value_or(absl::Cord()));
}

absl::Status Report(const std::filesystem::path& path,
                    const absl::Status& problem) {
  LOG(WARNING) << path.string() << LineSuffix(problem) << ": "
               << problem.message();
  return {problem.code(), problem.message()};
}

void Warn(const std::filesystem::path& path, int64_t line,
          std::string_view warning) {
  LOG(WARNING) << path.string() << (line > 0 ? absl::StrCat(":", line) : "")
               << ": " << warning;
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
  if (options.columns.empty() && options.delimiter.empty() &&
      options.decimal.empty() && options.encoding.empty() &&
      options.skip_rows == 0) {
    return absl::OkStatus();
  }
  return DataError(
      "`columns`, `delimiter`, `decimal`, `encoding` and `skip_rows` are "
      "for CSV, and the file is ",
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
