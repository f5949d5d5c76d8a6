#ifndef SERVER_COORDINATOR_COLUMN_NAMES_H_
#define SERVER_COORDINATOR_COLUMN_NAMES_H_

#include <cstdint>
#include <string>

#include "absl/types/span.h"
#include "common/ops/graph.h"

namespace insitu {

// Names one column of a sharded value for the analyst, by following it back to
// the table: "`age`", or "column 2 (computed from `age`, `bmi`)". `column`
// counts one row's elements, and may come from a peer. `locals` has the graph's
// local values, as far as the sharded one depends on them.
std::string NameColumn(const Graph& graph, absl::Span<const Tensor> locals,
                       ValueId value, int64_t column);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_COLUMN_NAMES_H_
