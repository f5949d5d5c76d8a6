#include "server/coordinator/pass_planner.h"

#include <algorithm>
#include <array>
#include <bit>

#include "absl/strings/str_format.h"
#include "common/base/errors.h"

namespace insitu {
namespace {

// Long enough to hide a task's round trip, and short enough to share out.
constexpr uint64_t kMaxPartitionBytes = 32 << 20;
constexpr int64_t kMaxArrayPartitions = 1'000'000;
constexpr uint64_t kPreferredPartitions = 32;
constexpr uint64_t kPreferredMinPartitionRows = 16;

int64_t BytesOfRow(const TensorType& type) {
  return ElementCount(type.shape) * SizeOf(type.dtype);
}

bool IsRowNumbers(const Node& node) {
  return node.IsLeaf() && node.inputs.empty() &&
         node.attributes.entries().empty();
}

// Whether the node gives the pass's data: a leaf, or what is made of nothing
// but row numbers.
bool GivesData(const Graph& graph, const Node& node) {
  if (node.IsLeaf()) return !IsRowNumbers(node);
  return graph.IsMovable(node.inputs[0]) &&
         IsRowNumbers(graph.ProducerOf(node.inputs[0]));
}

// Powers of two, so that arrays of other widths mostly split alike.
absl::StatusOr<std::vector<int64_t>> SplitRows(int64_t rows,
                                               int64_t row_bytes) {
  const auto length = static_cast<int64_t>(std::min(
      std::max(std::bit_ceil(rows / kPreferredPartitions),
               kPreferredMinPartitionRows),
      std::bit_floor(std::max<uint64_t>(kMaxPartitionBytes / row_bytes, 1))));
  if (rows > length * kMaxArrayPartitions) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the array would have over ", kMaxArrayPartitions, " partitions"));
  }
  std::vector<int64_t> partitions(rows / length, length);
  if (rows % length > 0 || rows == 0) partitions.push_back(rows % length);
  return partitions;
}

}  // namespace

std::string SizeText(double bytes) {
  if (bytes < 1024) return absl::StrFormat("%.0f bytes", bytes);
  constexpr auto kUnits = std::to_array({"KiB", "MiB", "GiB", "TiB"});
  size_t unit = 0;
  for (bytes /= 1024; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) {
    bytes /= 1024;
  }
  return absl::StrFormat("%.1f %s", bytes, kUnits[unit]);
}

absl::StatusOr<PassPlacement> PlacePass(const Graph& graph,
                                        const std::vector<NodeId>& nodes,
                                        const std::vector<ValueId>& outputs,
                                        bool writes_files,
                                        const PoolView& pool) {
  const MovableRows& rows =
      *graph.MovableRowsOf(graph.nodes()[nodes[0]].row_set);
  double bytes = 0;
  int64_t widest = 1;
  for (NodeId id : nodes) {
    const Node& node = graph.nodes()[id];
    if (node.IsLeaf() && node.attributes.Find<std::string>("data")) {
      return PassPlacement{true,
                           "only the pool has its files or persisted rows",
                           rows.partitions};
    }
    if (!GivesData(graph, node)) continue;
    const int64_t row_bytes = BytesOfRow(graph.type(node.outputs[0]));
    bytes += static_cast<double>(row_bytes) * static_cast<double>(rows.count);
    widest = std::max(widest, row_bytes);
  }
  for (ValueId output : outputs) {
    if (!graph.IsMovable(output)) continue;
    widest = std::max(widest, BytesOfRow(graph.type(output)));
  }
  PassPlacement placement;
  ASSIGN_OR_RETURN(placement.partition_rows, SplitRows(rows.count, widest));
  const auto threshold = static_cast<double>(pool.limits.threshold_bytes);
  const std::string comparison = absl::StrCat(
      "its ", SizeText(bytes), " of arrays ",
      bytes < threshold ? "are under" : "reach", " the threshold of ",
      SizeText(threshold), " (pool_threshold_kb)");
  if (writes_files) {
    placement.on_pool = true;
    placement.reason = "only the pool writes files";
  } else if (bytes >= threshold && !pool.has_workers) {
    placement.reason = "no pool worker is online, although " + comparison;
  } else {
    placement.on_pool = bytes >= threshold;
    placement.reason = comparison;
  }
  return placement;
}

absl::Status GatherError(std::string_view size, const PoolLimits& limits) {
  return PlanError(
      "this needs all rows in the coordinator, but they take ", size,
      ", and its budget is ",
      SizeText(static_cast<double>(limits.gather_bytes)),
      " (gather_mb). Work along another axis, reduce or filter the rows first, "
      "or use write_parquet");
}

absl::Status CheckGather(const Graph& graph, const Node& gather,
                         const PoolLimits& limits) {
  const TensorType& type = graph.type(gather.outputs[0]);
  auto bytes = static_cast<double>(SizeOf(type.dtype));
  for (int64_t length : type.shape) bytes *= static_cast<double>(length);
  if (bytes <= static_cast<double>(limits.gather_bytes)) {
    return absl::OkStatus();
  }
  return WithDetail(
      GatherError(absl::StrCat(SizeText(bytes), " as ", TypeText(type)),
                  limits),
      {.instruction = gather.origin});
}

}  // namespace insitu
