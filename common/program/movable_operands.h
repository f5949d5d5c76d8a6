// Makes a call fit movable operands that it does not fit as they are split.
#ifndef COMMON_PROGRAM_MOVABLE_OPERANDS_H_
#define COMMON_PROGRAM_MOVABLE_OPERANDS_H_

#include <cstddef>
#include <map>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/ops/lowering.h"

namespace insitu {

// Splitting an array and gathering one both leave its value as it is, so any
// arrangement that the op's axis rule accepts gives NumPy's answer. This tries
// the cheapest first, and knows no op by name. A site's rows stay as they are.
class MovableOperands {
 public:
  using Lower = absl::FunctionRef<absl::StatusOr<Operands>(const Operands&)>;

  // `row_counts` are as in Constants.
  MovableOperands(Lowering& lowering, Ints row_counts)
      : lowering_(lowering), row_counts_(std::move(row_counts)) {}

  absl::StatusOr<Operands> Apply(const Operands& inputs, Lower lower);

  // After a failure: a value that has the count which it lacked, or kNone.
  ValueId wanted_count() const { return wanted_count_; }

 private:
  // An array with the operand's rows, if they are movable; else kNone.
  ValueId RowsOf(const Operand& operand);
  int64_t RowDimOf(ValueId value) const;
  absl::StatusOr<int64_t> CountRows(ValueId value);
  // Anything but a movable array stays as it is.
  Expr Gathered(const Operand& operand);
  // All but those with the row axis `kept`.
  absl::StatusOr<Operands> GatheredBeside(Operands inputs, int64_t kept);
  // Splits each local array that has an axis as long as that row axis.
  absl::StatusOr<Operands> SplitAlong(Operands inputs, int64_t row_dim);

  Lowering& lowering_;
  const Ints row_counts_;
  std::map<int64_t, int64_t> counts_by_row_dim_;
  ValueId wanted_count_ = kNone;
};

}  // namespace insitu

#endif  // COMMON_PROGRAM_MOVABLE_OPERANDS_H_
