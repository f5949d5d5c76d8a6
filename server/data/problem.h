// What the analyst and the operator each learn of a fault in a file.
#ifndef SERVER_DATA_PROBLEM_H_
#define SERVER_DATA_PROBLEM_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "server/data/dataset.h"

namespace insitu {

// Attaches a line number for Report() to log.
absl::Status AtLine(int64_t line, absl::Status problem);

// What AtLine() attached, as in ":12", or nothing.
std::string LineSuffix(const absl::Status& problem);

// Logs the problem with its path and line, and returns it without them.
absl::Status Report(const std::filesystem::path& path,
                    const absl::Status& problem);

// Logs what does not stop the file from being read. `line` may be 0.
void Warn(const std::filesystem::path& path, int64_t line,
          std::string_view warning);

// Fails if two names are equal. It quotes none, since they could be cells.
absl::Status CheckDistinct(const std::vector<std::string>& names,
                           std::string_view remedy);

// For formats that store their names: each is UTF-8, not empty and distinct.
absl::Status CheckStoredNames(const std::vector<std::string>& names);

// Fails if an option is set that only CSV has.
absl::Status RefuseCsvOptions(const DatasetOptions& options,
                              std::string_view format);

absl::Status FileChangedError();
absl::Status UnreadableFileError();

}  // namespace insitu

#endif  // SERVER_DATA_PROBLEM_H_
