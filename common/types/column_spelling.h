// Names of columns as people type them: `Blood Pressure` is `blood_pressure`.
#ifndef COMMON_TYPES_COLUMN_SPELLING_H_
#define COMMON_TYPES_COLUMN_SPELLING_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "common/types/column.h"

namespace insitu {

// With A to Z in lower case, no spaces at its ends, and one underscore for each
// run of spaces within.
std::string PlainSpelling(std::string_view name);

// The position of `name`, or else of the only name with its plain spelling.
std::optional<size_t> FindSpelling(absl::Span<const std::string> names,
                                   std::string_view name);

std::vector<std::string> NamesOf(absl::Span<const ColumnSchema> schema);

// `read` with the names that FindSpelling() finds in the schema.
ColumnRead AsSpelledIn(absl::Span<const ColumnSchema> schema, ColumnRead read);

}  // namespace insitu

#endif  // COMMON_TYPES_COLUMN_SPELLING_H_
