#ifndef COMMON_OPS_POOLED_SCHEMA_H_
#define COMMON_OPS_POOLED_SCHEMA_H_

#include <vector>

#include "absl/status/status.h"
#include "common/ops/graph.h"
#include "common/types/column.h"

namespace insitu {

struct PooledColumn {
  ColumnSchema schema;
  // Why the column cannot be used, if the sites disagree on what it holds.
  absl::Status problem;
};

// Matches the sites' columns by name, in order of first appearance.
std::vector<PooledColumn> PoolSchemas(const Source& source);

}  // namespace insitu

#endif  // COMMON_OPS_POOLED_SCHEMA_H_
