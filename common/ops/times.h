// Dates, timestamps and durations while a program is lowered. Each is float64
// microseconds, since 1970 or in length, with NaN for missing.
// Operand::time_kind marks it, and only the ops listed in times.cc take it.
#ifndef COMMON_OPS_TIMES_H_
#define COMMON_OPS_TIMES_H_

#include <vector>

#include "absl/status/statusor.h"
#include "common/ops/column_values.h"
#include "common/ops/lowering.h"
#include "common/types/column.h"
#include "common/types/column_kinds.h"

namespace insitu {

inline constexpr double kMicrosecondsPerDay = 86'400e6;

// The time_kind of a duration, which is no kind that a file's column can have.
inline constexpr ColumnKind kDuration = ColumnKind::kUnsupported;

// Says that the time is no number, and how to make one of it.
absl::Status NotANumberError(ColumnKind time_kind);

// From and to what ReadForm::kIntegers gives for a column of dates or
// timestamps.
Expr InstantsOfIntegers(Lowering& lowering, const Expr& integers,
                        const Expr& complete, ColumnKind kind);
Expr IntegersOfInstants(Lowering& lowering, const Operand& instants);

// A tensor cannot say that it holds dates, so they are returned as a table of
// one column, which is named "scalar" or "vector" for the operand's shape.
absl::StatusOr<std::vector<ColumnValues>> TimesAsTable(Lowering& lowering,
                                                       const Operand& times);

// Whether the op looks at its inputs' time_kind itself.
bool KnowsOfTimes(const OpDef& op);
// Applies another op to inputs among which are times, or refuses to.
absl::StatusOr<Operands> ApplyToTimes(Lowering& lowering, const OpDef& op,
                                      Operands inputs,
                                      const Attributes& attributes);

void DeclareTimeOps(std::vector<OpDef>& ops);

}  // namespace insitu

#endif  // COMMON_OPS_TIMES_H_
