#include "common/types/column_spelling.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace insitu {

std::string PlainSpelling(std::string_view name) {
  const std::string lower =
      absl::StrReplaceAll(absl::AsciiStrToLower(name), {{"\u00a0", " "}});
  return absl::StrJoin(
      absl::StrSplit(lower, absl::ByAsciiWhitespace(), absl::SkipEmpty()), "_");
}

std::optional<size_t> FindSpelling(absl::Span<const std::string> names,
                                   std::string_view name) {
  const auto* exact = std::ranges::find(names, name);
  if (exact != names.end()) return exact - names.begin();
  const std::string plain = PlainSpelling(name);
  std::optional<size_t> found;
  for (size_t i = 0; i < names.size(); ++i) {
    if (PlainSpelling(names[i]) != plain) continue;
    if (found) return std::nullopt;
    found = i;
  }
  return found;
}

std::vector<std::string> NamesOf(absl::Span<const ColumnSchema> schema) {
  std::vector<std::string> names;
  names.reserve(schema.size());
  for (const ColumnSchema& column : schema) names.push_back(column.name);
  return names;
}

ColumnRead AsSpelledIn(absl::Span<const ColumnSchema> schema, ColumnRead read) {
  const std::vector<std::string> names = NamesOf(schema);
  for (std::string& name : read.columns) {
    const std::optional<size_t> position = FindSpelling(names, name);
    // The read fails at this name, whatever follows it.
    if (!position) break;
    name = names[*position];
  }
  return read;
}

}  // namespace insitu
