// Data that may move, as graphs see it. All of it enters through the leaf
// `pool.partition`, which stands for one partition of:
//
//   a local array      its one input, split along the first axis
//   the row numbers    no input and no attributes
//   a persisted array  the attribute `data`, a fingerprint
//   a table's columns  `data`, and the node's `read`
#ifndef COMMON_OPS_MOVABLE_H_
#define COMMON_OPS_MOVABLE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/ops/graph.h"
#include "common/ops/lowering.h"

namespace insitu {

// Files or a persisted value, which a session keeps on the pool.
struct PoolDataInfo {
  virtual ~PoolDataInfo() = default;

  // Equal only for the same rows. For files it is the same in every session,
  // so that a site's approval of what follows from them lasts.
  std::string fingerprint;
  std::string name;  // For messages.
  MovableRows rows;  // With at least one partition, which may be empty.
  // For a table.
  std::vector<ColumnSchema> columns;
  // For an array: the type of one row, and where the user has the row axis.
  std::optional<TensorType> row;
  int row_axis = 0;
};

// `read` must have passed CheckRead.
ValueId ReadPoolColumns(Graph& graph, int root_row_set,
                        const std::string& fingerprint, const ColumnRead& read);

// Splits a local array along `axis`, whose length is that of the row set.
Expr Scatter(Lowering& lowering, const Operand& x, int axis, int root_row_set);

// Moves one axis, and keeps the order of the others.
Expr MoveAxis(Lowering& lowering, const Expr& x, int from, int to);

// The length of a row axis, if it is that of movable rows before any filter.
std::optional<int64_t> KnownLength(const Graph& graph, int64_t row_dim);

// For an attempt to put a site's rows on the pool.
absl::Status PinnedRowsError();

}  // namespace insitu

#endif  // COMMON_OPS_MOVABLE_H_
