#include "server/data/column_settings.h"

#include <optional>
#include <utility>

#include "common/types/column_spelling.h"
#include "server/data/problem.h"

namespace insitu {

absl::StatusOr<size_t> NamedColumn(const std::vector<std::string>& names,
                                   std::string_view setting,
                                   const std::string& key) {
  const std::optional<size_t> position = FindSpelling(names, key);
  if (position && !names[*position].empty()) return *position;
  return DataError(
      "`", setting, "` names the column `", key,
      "`, which the file does not have",
      setting == "rename" ? "" : ". A renamed column goes by its new name");
}

absl::StatusOr<std::vector<std::string>> Renamed(
    const DatasetOptions& options, std::vector<std::string> names) {
  if (options.rename.empty()) return names;
  ASSIGN_OR_RETURN(const auto wanted,
                   ByColumn(names, "rename", options.rename));
  std::vector<std::pair<size_t, std::string>> former;
  for (size_t i = 0; i < names.size(); ++i) {
    if (wanted[i] == nullptr) continue;
    former.emplace_back(i, std::exchange(names[i], *wanted[i]));
  }
  RETURN_IF_ERROR(CheckDistinct(names, "change one in `rename`"));
  // Once `T` is renamed, a setting for `T` must not pass to `t`.
  for (const auto& [position, name] : former) {
    if (!options.missing.contains(name) && !options.codes.contains(name) &&
        !options.dates.contains(name) && !options.types.contains(name) &&
        !options.units.contains(name)) {
      continue;
    }
    const size_t found = FindSpelling(names, name).value_or(position);
    if (found == position || names[found] == name) continue;
    return DataError("a setting names the column `", name,
                     "`, which is renamed; write `", names[position], "` or `",
                     names[found], "`");
  }
  return names;
}

}  // namespace insitu
