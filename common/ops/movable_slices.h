#ifndef COMMON_OPS_MOVABLE_SLICES_H_
#define COMMON_OPS_MOVABLE_SLICES_H_

#include <optional>

#include "common/ops/lowering.h"
#include "common/ops/shape_rules.h"

namespace insitu {

// Picks movable rows by position without gathering the others. A few become a
// local array; more stay where they are, as a filter's rows do. `x` has a
// KnownLength, and the range a positive step.
Expr SliceRows(Lowering& lowering, const Operand& x, const SliceRange& range);

// Likewise for `indices`, as a NumPy mask gives them. Nothing, unless they are
// a constant int64 vector that rises within the rows.
std::optional<Expr> TakeRisingRows(Lowering& lowering, const Operand& x,
                                   const Operand& indices);

}  // namespace insitu

#endif  // COMMON_OPS_MOVABLE_SLICES_H_
