#include "common/program/movable_operands.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "common/base/errors.h"
#include "common/ops/lazy_table.h"
#include "common/ops/movable.h"
#include "common/ops/shape_rules.h"

namespace insitu {
namespace {

// For a vector that does not line up with a movable table of so many rows.
absl::Status MisfitError(std::optional<int64_t> rows) {
  if (rows) {
    return RowAxisError(absl::StrCat("needs one value for each of the table's ",
                                     *rows, " rows, and none of a site's"));
  }
  return RowAxisError(
      "a filtered table takes only values that come row by row from its own "
      "columns. For others, such as a NumPy array or a running sum, persist() "
      "the table first");
}

// The same elements elsewhere, which mean what they did.
Operand Rearranged(const Operand& operand, ValueId value) {
  return {.value = value,
          .boolean_column = operand.boolean_column,
          .levels = operand.levels,
          .time_kind = operand.time_kind};
}

}  // namespace

ValueId MovableOperands::RowsOf(const Operand& operand) {
  ValueId rows = operand.value;
  if (operand.table != nullptr && !operand.table->finished()) {
    rows = operand.table->Complete(lowering_, {}).value_or(Operand()).value;
  }
  return rows != kNone && lowering_.graph().IsMovable(rows) ? rows : kNone;
}

int64_t MovableOperands::RowDimOf(ValueId value) const {
  const Shape& shape = lowering_.graph().type(value).shape;
  return shape[RowAxisOf(shape)];
}

absl::StatusOr<int64_t> MovableOperands::CountRows(ValueId value) {
  const int64_t row_dim = RowDimOf(value);
  if (auto known = KnownLength(lowering_.graph(), row_dim)) return *known;
  if (!counts_by_row_dim_.contains(row_dim)) {
    const size_t next = counts_by_row_dim_.size();
    if (next == row_counts_.size()) {
      const int64_t axis = RowAxisOf(lowering_.graph().type(value).shape);
      ASSIGN_OR_RETURN(
          const Operand count,
          lowering_.Call("size", {Operand{value}}, {{"axis", Ints{axis}}}));
      wanted_count_ = count.value;
      return absl::UnavailableError("the rows have not been counted");
    }
    counts_by_row_dim_[row_dim] = row_counts_[next];
  }
  return counts_by_row_dim_[row_dim];
}

Expr MovableOperands::Gathered(const Operand& operand) {
  if (operand.value == kNone || !lowering_.graph().IsMovable(operand.value)) {
    return operand;
  }
  ASSIGN_OR_RETURN(const int64_t rows, CountRows(operand.value));
  return Rearranged(operand, lowering_.graph().AddGather(operand.value, rows));
}

absl::StatusOr<Operands> MovableOperands::GatheredBeside(Operands inputs,
                                                         int64_t kept) {
  for (Operand& input : inputs) {
    const ValueId rows = RowsOf(input);
    if (rows == kNone || RowDimOf(rows) == kept) continue;
    ASSIGN_OR_RETURN(input, Gathered(input));
  }
  return inputs;
}

absl::StatusOr<Operands> MovableOperands::SplitAlong(Operands inputs,
                                                     int64_t row_dim) {
  const std::optional<int64_t> rows = KnownLength(lowering_.graph(), row_dim);
  for (Operand& input : inputs) {
    if (!rows || input.value == kNone) continue;
    const Shape shape = lowering_.type(input).shape;
    const auto* axis = std::ranges::find(shape, *rows);
    if (axis == shape.end() ||
        std::ranges::any_of(shape, [](int64_t dim) { return dim < 0; })) {
      continue;
    }
    ASSIGN_OR_RETURN(
        const Operand split,
        Scatter(lowering_, input, static_cast<int>(axis - shape.begin()),
                RowSetOf(row_dim)));
    input = Rearranged(input, split.value);
  }
  return inputs;
}

absl::StatusOr<Operands> MovableOperands::Apply(const Operands& inputs,
                                                Lower lower) {
  absl::StatusOr<Operands> outputs = lower(inputs);
  if (!absl::IsInvalidArgument(outputs.status())) return outputs;
  // For each movable operand, about its size and its row axis. A table cannot
  // be gathered, so it counts as the largest.
  std::vector<std::pair<int64_t, int64_t>> movable;
  bool has_filtered = false;
  for (const Operand& input : inputs) {
    const ValueId rows = RowsOf(input);
    if (rows == kNone) continue;
    const Graph& graph = lowering_.graph();
    const int64_t row_dim = RowDimOf(rows);
    const double size =
        static_cast<double>(graph.MovableRowsOf(RowSetOf(row_dim))->count) *
        static_cast<double>(ElementCount(graph.type(rows).shape));
    movable.emplace_back(input.table != nullptr
                             ? kMaxElements + 1
                             : static_cast<int64_t>(std::min(
                                   size, static_cast<double>(kMaxElements))),
                         row_dim);
    has_filtered |= !KnownLength(graph, row_dim);
  }
  // A count takes a pass, which a mistake of another kind is not worth.
  if (movable.empty() ||
      (has_filtered && DetailOf(outputs.status()).rule != kShapeRule)) {
    return outputs;
  }
  const int64_t largest = std::ranges::max(movable).second;
  ASSIGN_OR_RETURN(const Operands beside, GatheredBeside(inputs, largest));
  ASSIGN_OR_RETURN(const Operands aligned, SplitAlong(beside, largest));
  // Operands on one row set may need it in different ways, as in A @ B.
  std::vector<Operands> arrangements = {aligned, beside};
  for (size_t kept = 0; movable.size() == 2 && kept < inputs.size(); ++kept) {
    if (RowsOf(beside[kept]) == kNone ||
        !KnownLength(lowering_.graph(), largest)) {
      continue;
    }
    ASSIGN_OR_RETURN(arrangements.emplace_back(), GatheredBeside(inputs, 0));
    arrangements.back()[kept] = inputs[kept];
  }
  for (const Operands& arrangement : arrangements) {
    outputs = lower(arrangement);
    if (!absl::IsInvalidArgument(outputs.status())) return outputs;
  }
  if (inputs[0].table != nullptr) {
    if (RowsOf(inputs[0]) == kNone ||
        DetailOf(outputs.status()).rule != kShapeRule) {
      return outputs;
    }
    return MisfitError(KnownLength(lowering_.graph(), largest));
  }
  ASSIGN_OR_RETURN(const Operands whole, GatheredBeside(inputs, 0));
  return lower(whole);
}

}  // namespace insitu
