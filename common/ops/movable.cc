#include "common/ops/movable.h"

#include "common/base/errors.h"
#include "common/ops/shape_rules.h"

namespace insitu {

ValueId ReadPoolColumns(Graph& graph, int root_row_set,
                        const std::string& fingerprint,
                        const ColumnRead& read) {
  TensorType row = {DTypeOf(read.form), {}};
  if (read.form == ReadForm::kMatrix) row.shape = {std::ssize(read.columns)};
  return graph.AddPartition(
      root_row_set, row,
      {.attributes = {{"data", fingerprint},
                      {"form", std::string(NameOf(read.form))},
                      {"columns", read.columns}},
       .read = read});
}

Expr MoveAxis(Lowering& lowering, const Expr& x, int from, int to) {
  RETURN_IF_ERROR(x.status());
  Ints axes = AllAxes(lowering.type(*x).rank());
  axes.erase(axes.begin() + from);
  axes.insert(axes.begin() + to, from);
  return lowering.Call("transpose", {x}, {{"axes", std::move(axes)}});
}

Expr Scatter(Lowering& lowering, const Operand& x, int axis, int root_row_set) {
  ASSIGN_OR_RETURN(const Operand whole, MoveAxis(lowering, x, axis, 0));
  TensorType row = lowering.type(whole);
  row.shape.erase(row.shape.begin());
  const ValueId split = lowering.graph().AddPartition(
      root_row_set, row, {.inputs = {whole.value}});
  return MoveAxis(lowering, Operand{split}, 0, axis);
}

std::optional<int64_t> KnownLength(const Graph& graph, int64_t row_dim) {
  const int row_set = RowSetOf(row_dim);
  const MovableRows* rows = graph.MovableRowsOf(row_set);
  if (rows == nullptr || graph.row_sets()[row_set].parent != kNone) {
    return std::nullopt;
  }
  return rows->count;
}

absl::Status PinnedRowsError() {
  return RowAxisError(
      "a site's rows stay at the site, and can never be placed on the pool. "
      "Reduce the rows first (sum, mean, X.T @ X)");
}

}  // namespace insitu
