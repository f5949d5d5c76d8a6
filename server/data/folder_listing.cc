#include "server/data/folder_listing.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/base/errors.h"
#include "server/data/problem.h"

namespace insitu {
namespace {

constexpr int kDeepestFolder = 32;
constexpr size_t kMostFiles = 10'000;

bool HoldsNoRows(const std::filesystem::path& name, bool is_folder) {
  constexpr std::array<std::string_view, 12> kExtensions = {
      ".crc", ".json",   ".log", ".md",   ".txt", ".yaml",
      ".yml", ".backup", ".bak", ".orig", ".old", ".tmp"};
  const std::string& text = name.native();
  // As in Spark, a folder such as _c0=1 is a column's.
  if (text.starts_with('.') ||
      (text.starts_with('_') && !absl::StrContains(text, '='))) {
    return true;
  }
  return !is_folder &&
         (text.ends_with('~') ||
          std::ranges::count(kExtensions, absl::AsciiStrToLower(
                                              name.extension().string())) > 0);
}

}  // namespace

absl::StatusOr<std::vector<std::filesystem::path>> ListDataFiles(
    const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(
           folder, fs::directory_options::follow_directory_symlink, error);
       !error && entry != fs::recursive_directory_iterator();
       entry.increment(error)) {
    const fs::path name = entry->path().filename();
    if (name == "_delta_log" || name == ".hoodie") {
      return DataError(
          "`path` names a Delta or Hudi table, whose files include deleted "
          "rows; export it as Parquet");
    }
    if (name == "_temporary") {
      return DataError(
          "the directory is still being written: it has a `_temporary` folder");
    }
    std::error_code shows_on_opening;
    const bool is_folder = entry->is_directory(shows_on_opening);
    if (HoldsNoRows(name, is_folder)) {
      entry.disable_recursion_pending();
    } else if (!is_folder) {
      files.push_back(entry->path().lexically_relative(folder));
    }
    if (entry.depth() > kDeepestFolder || files.size() > kMostFiles) {
      return DataError("`path` names a directory with over ", kMostFiles,
                       " files or ", kDeepestFolder,
                       " levels; merge the files, or look for a link that "
                       "forms a loop");
    }
  }
  if (error) return UnreadableFileError();
  std::ranges::sort(files, [](const fs::path& a, const fs::path& b) {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  });
  return files;
}

}  // namespace insitu
