// Between a categorical column's values, its levels, and positions among them.
#ifndef COMMON_OPS_CATEGORIES_H_
#define COMMON_OPS_CATEGORIES_H_

#include <string>

#include "absl/status/statusor.h"
#include "common/ops/levels.h"
#include "common/ops/lowering.h"
#include "common/types/column.h"

namespace insitu {

ColumnKind KindOf(DType dtype);

// The kind of column that `x` stands for, and its name if it is a table's.
ColumnSchema SchemaOfVector(Lowering& lowering, const Operand& x);

// As Levels spells a number.
std::string NumberName(double number);

// Checks that the column can hold these levels, and spells them as Levels does.
// Without a `reference`, that is the first.
absl::StatusOr<LevelsRef> DeclareLevels(const ColumnSchema& column,
                                        const Strings& names,
                                        const std::string* reference = nullptr);

// The levels as a vector of text, or of float64.
absl::StatusOr<Tensor> LevelValues(const Strings& names, bool as_text);

// Each element's position among the levels, or NaN if it is missing. Any other
// value is an error about `column` when the graph runs.
Expr LevelCodes(Lowering& lowering, const Expr& x, const Strings& levels,
                const std::string& column);

// The elements of `values`, text or float64, at float64 `positions`. Missing
// where the position is NaN.
Expr ValuesAt(Lowering& lowering, const Expr& positions, const Operand& values);

}  // namespace insitu

#endif  // COMMON_OPS_CATEGORIES_H_
