#ifndef COMMON_OPS_COLUMN_VALUES_H_
#define COMMON_OPS_COLUMN_VALUES_H_

#include <optional>

#include "common/ops/graph.h"
#include "common/ops/levels.h"
#include "common/types/column.h"

namespace insitu {

// A table's column as the values that make up an insitu::Column.
struct ColumnValues {
  ColumnSchema schema;
  ValueId values = kNone;
  ValueId missing = kNone;  // kNone if no cell can be missing.
  // For an assigned column: the type that it had before it was widened.
  std::optional<DType> assigned;
  LevelsRef levels;
};

}  // namespace insitu

#endif  // COMMON_OPS_COLUMN_VALUES_H_
