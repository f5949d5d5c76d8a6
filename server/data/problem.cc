#include "server/data/problem.h"

#include <map>

#include "absl/log/log.h"
#include "absl/strings/cord.h"
#include "common/base/errors.h"

namespace insitu {
namespace {

constexpr std::string_view kLinePayload = "insitu/data/line";

}  // namespace

absl::Status AtLine(int64_t line, absl::Status problem) {
  problem.SetPayload(kLinePayload, absl::Cord(absl::StrCat(":", line)));
  return problem;
}

absl::Status Report(const std::filesystem::path& path,
                    const absl::Status& problem) {
  LOG(WARNING) << path.string()
               << problem.GetPayload(kLinePayload).value_or(absl::Cord())
               << ": " << problem.message();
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

absl::Status FileChangedError() {
  return absl::AbortedError("the dataset's file changed while it was in use");
}

absl::Status UnreadableFileError() {
  return DataError(
      "the file cannot be read; check its permissions and its storage");
}

}  // namespace insitu
