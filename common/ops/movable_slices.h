#ifndef COMMON_OPS_MOVABLE_SLICES_H_
#define COMMON_OPS_MOVABLE_SLICES_H_

#include "common/ops/lowering.h"
#include "common/ops/shape_rules.h"

namespace insitu {

// Picks movable rows by position without gathering the others. A few become a
// local array; more stay where they are, as a filter's rows do. `x` has a
// KnownLength, and the range a positive step.
Expr SliceRows(Lowering& lowering, const Operand& x, const SliceRange& range);

}  // namespace insitu

#endif  // COMMON_OPS_MOVABLE_SLICES_H_
