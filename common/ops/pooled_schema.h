#ifndef COMMON_OPS_POOLED_SCHEMA_H_
#define COMMON_OPS_POOLED_SCHEMA_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "common/ops/graph.h"
#include "common/types/column.h"

namespace insitu {

// Follows kTextHint.
inline constexpr std::string_view kDeclareHint =
    ". Dates other than ISO's need their format under `dates`, and words for "
    "numbers their meaning under `codes`; `insitu data check` shows the "
    "operator the lines";

// What a site can do about a read that CheckRead() refuses, or nothing.
std::string HarmonisingHint(const std::vector<ColumnSchema>& schema,
                            const ColumnRead& read);

struct PooledColumn {
  ColumnSchema schema;
  // Why the column cannot be used, if the sites disagree on what it holds.
  absl::Status problem;
};

// Matches the sites' columns by name, in order of first appearance.
std::vector<PooledColumn> PoolSchemas(const Source& source);

}  // namespace insitu

#endif  // COMMON_OPS_POOLED_SCHEMA_H_
