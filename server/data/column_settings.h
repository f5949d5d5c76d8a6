// Finds the columns that a dataset's settings name.
#ifndef SERVER_DATA_COLUMN_SETTINGS_H_
#define SERVER_DATA_COLUMN_SETTINGS_H_

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/errors.h"
#include "server/data/dataset.h"

namespace insitu {

// The position of the column that a key of `setting` names. Letter case and
// spaces matter only between columns that differ in nothing else.
absl::StatusOr<size_t> NamedColumn(const std::vector<std::string>& names,
                                   std::string_view setting,
                                   const std::string& key);

// For each of `names`, its entry of a setting, or null.
template <typename T>
absl::StatusOr<std::vector<const T*>> ByColumn(
    const std::vector<std::string>& names, std::string_view setting,
    const std::map<std::string, T>& entries) {
  std::vector<const T*> found(names.size());
  for (const auto& [key, entry] : entries) {
    ASSIGN_OR_RETURN(const size_t column, NamedColumn(names, setting, key));
    if (found[column] != nullptr) {
      return DataError("`", setting, "` names the column `", key, "` twice");
    }
    found[column] = &entry;
  }
  return found;
}

// A file's names after `rename`.
absl::StatusOr<std::vector<std::string>> Renamed(
    const DatasetOptions& options, std::vector<std::string> names);

}  // namespace insitu

#endif  // SERVER_DATA_COLUMN_SETTINGS_H_
