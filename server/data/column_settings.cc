#include "server/data/column_settings.h"

#include <optional>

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
  for (size_t i = 0; i < names.size(); ++i) {
    if (wanted[i] != nullptr) names[i] = *wanted[i];
  }
  RETURN_IF_ERROR(CheckDistinct(names, "change one in `rename`"));
  return names;
}

}  // namespace insitu
