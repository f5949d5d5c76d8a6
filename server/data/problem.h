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

// Where in a dataset something is. What is not known is empty or 0.
struct Place {
  // Relative to the dataset's folder.
  std::filesystem::path file;
  // These count from 1. Formats without lines have rows.
  int64_t line = 0;
  int64_t row = 0;
};

struct Finding {
  Place place;
  std::string text;
};

// Attaches what is known of the place, for Report() to log.
absl::Status At(const Place& place, absl::Status problem);
absl::Status AtLine(int64_t line, absl::Status problem);
Place PlaceOf(const absl::Status& problem);

// Attaches other lines with the same fault, for the operator's report.
absl::Status AlsoAtLines(const std::vector<int64_t>& lines,
                         absl::Status problem);
std::vector<int64_t> FurtherLinesOf(const absl::Status& problem);

// As in "visits.csv:12" or "visits/part-0.parquet, row 12".
std::string PlaceText(const std::filesystem::path& path, const Place& place);

// What AtLine() attached, as in ":12", or nothing.
std::string LineSuffix(const absl::Status& problem);

// Logs the problem with its path and line, and returns it without them.
absl::Status Report(const std::filesystem::path& path,
                    const absl::Status& problem);

// Logs what does not stop the file from being read.
void Warn(const std::filesystem::path& path, const Finding& warning);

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
