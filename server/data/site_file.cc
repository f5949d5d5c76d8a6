#include "server/data/site_file.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "common/base/errors.h"
#include "common/types/column_spelling.h"
#include "server/data/folder_table.h"
#include "server/data/harmonised_file.h"

namespace insitu {
namespace {

using std::string_view_literals::operator""sv;

absl::Status CheckRegularFile(const std::filesystem::path& path) {
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) {
    if (errno != ENOENT && errno != ENOTDIR) return UnreadableFileError();
    return DataError("the file is missing: its `path` does not exist");
  }
  if (!S_ISREG(file.st_mode)) {
    return DataError(
        "`path` names a pipe or a device; it must name a regular file, which "
        "can be read more than once");
  }
  if (file.st_size == 0) {
    return DataError("the file is empty; check `path`, or export it again");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> FormatOf(const DatasetOptions& options) {
  std::ifstream file(options.path, std::ios::binary);
  if (!file) return UnreadableFileError();
  if (!options.format.empty()) return absl::AsciiStrToLower(options.format);
  std::array<char, 8> bytes{};
  file.read(bytes.data(), bytes.size());
  const std::string_view start(bytes.data(), bytes.size());
  const std::string extension =
      absl::AsciiStrToLower(options.path.extension().string());
  // A CSV header may start with PAR1 too, but not go on with a control byte.
  if ((start.starts_with("PAR1") && absl::ascii_iscntrl(start[4]) &&
       !absl::ascii_isspace(start[4])) ||
      extension == ".parquet") {
    return "parquet";
  }
  if (start == "ARROW1\0\0"sv || start.starts_with(kArrowStreamStart) ||
      extension == ".arrow" || extension == ".feather") {
    return "arrow";
  }
  if (start.starts_with("PK\x03\x04") ||
      start.starts_with("\xd0\xcf\x11\xe0")) {
    return DataError(
        "the file is a spreadsheet's workbook or a ZIP archive; save the table "
        "as CSV");
  }
  return "csv";
}

// With a misspelt name, the column that was meant would be served.
absl::Status CheckHiddenColumns(const DatasetOptions& options,
                                const TableFile& file) {
  for (const std::string& name : options.hidden_columns) {
    if (FindColumn(file.columns(), name).ok()) continue;
    return DataError("`hidden_columns` has `", name,
                     "`, and no column has exactly that name. Check letter "
                     "case, spaces and `rename`, or move it to the policies of "
                     "the datasets that have it");
  }
  // With `t` hidden, `T` would be read in its place and pooled with other
  // sites' `t`.
  for (const std::string& name : options.hidden_columns) {
    const std::string plain = PlainSpelling(name);
    for (const ColumnSchema& column : file.columns()) {
      if (PlainSpelling(column.name) != plain ||
          std::ranges::count(options.hidden_columns, column.name) > 0) {
        continue;
      }
      return DataError("column `", column.name,
                       "` would be taken for the hidden column `", name,
                       "`; hide both, or give one another name in `rename`");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<TableFile>> OpenLocalFile(
    const DatasetOptions& options, bool csv_allowed) {
  RETURN_IF_ERROR(CheckRegularFile(options.path));
  ASSIGN_OR_RETURN(const std::string format, FormatOf(options));
  const FileOpener opener = LocalFileOpener(options.path);
  if (format == "parquet") return OpenParquet(options, opener);
  if (format == "arrow") return OpenArrow(options, opener);
  if (format != "csv") {
    return DataError("`format` must be csv, parquet or arrow");
  }
  if (csv_allowed) return OpenCsv(options, opener, StopToken());
  return DataError(
      "`path` names a directory with a file that is neither Parquet nor Arrow; "
      "move that away, or name one file");
}

absl::StatusOr<std::unique_ptr<TableFile>> OpenSiteFile(
    const DatasetOptions& options, std::vector<Finding>& faults) {
  std::error_code shows_on_opening;
  ASSIGN_OR_RETURN(std::unique_ptr<TableFile> file,
                   std::filesystem::is_directory(options.path, shows_on_opening)
                       ? OpenFolder(options)
                       : OpenLocalFile(options, /*csv_allowed=*/true));
  RETURN_IF_ERROR(CheckHiddenColumns(options, *file));
  return Harmonise(options, std::move(file), faults);
}

}  // namespace insitu
