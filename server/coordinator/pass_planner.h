// Where a pass over movable rows runs, and how the rows are split for it.
#ifndef SERVER_COORDINATOR_PASS_PLANNER_H_
#define SERVER_COORDINATOR_PASS_PLANNER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/ops/graph.h"

namespace insitu {

struct PoolLimits {
  // A pass over fewer bytes of arrays runs in the coordinator.
  int64_t threshold_bytes = 1 << 20;
  // The most movable rows that one pass may bring to the coordinator.
  int64_t gather_bytes = 1 << 30;
};

// What the planner knows of the pool.
struct PoolView {
  PoolLimits limits;
  bool has_workers = false;
};

struct PassPlacement {
  bool on_pool = false;
  std::string reason;  // For people.
  // The same wherever it runs, and so are the result's bits.
  std::vector<int64_t> partition_rows;
};

// `nodes` compute `outputs`. Files are written only by the pool.
absl::StatusOr<PassPlacement> PlacePass(const Graph& graph,
                                        const std::vector<NodeId>& nodes,
                                        const std::vector<ValueId>& outputs,
                                        bool writes_files,
                                        const PoolView& pool);

// For a `pool.gather`. The error gives both sizes.
absl::Status CheckGather(const Graph& graph, const Node& gather,
                         const PoolLimits& limits);
// `size` says how large the rows are, as in "3.0 GiB".
absl::Status GatherError(std::string_view size, const PoolLimits& limits);

// "512 bytes", "1.5 MiB".
std::string SizeText(double bytes);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_PASS_PLANNER_H_
