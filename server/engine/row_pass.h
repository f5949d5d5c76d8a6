#ifndef SERVER_ENGINE_ROW_PASS_H_
#define SERVER_ENGINE_ROW_PASS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/base/stop_token.h"
#include "common/base/thread_pool.h"
#include "common/ops/graph.h"
#include "common/types/partition.h"
#include "server/engine/combiner.h"
#include "server/engine/support.h"

namespace insitu {

class PassCosts;

// What a pass found for one of its outputs.
struct PassOutput {
  int64_t rows = 0;
  // For a reduction.
  std::unique_ptr<Combiner> combiner;
  SupportCounters support;
  // For a sharded value: its blocks, in order.
  std::vector<Tensor> blocks;
};

struct PassOptions {
  // Where the support counters stop. 0 counts nothing.
  int64_t support_threshold = 0;
  // Runs partitions in parallel. If null, they run on the caller's thread.
  ThreadPool* pool = nullptr;
  const StopToken* stop = nullptr;
  // If set, the pass adds what each of its nodes took.
  PassCosts* costs = nullptr;
};

// Computes values from the rows of one source in a single pass. Each block of
// rows goes through all nodes while it is in the CPU's cache, so the data is
// read once and no full-size temporary exists.
//
// Blocks add up in order within a partition, and partitions merge in order, so
// the result's bits do not depend on the threads. Immutable, so thread-safe.
class RowPass {
 public:
  using Outputs = std::vector<PassOutput>;
  struct Step {
    const Node* node = nullptr;
    int read = kNone;    // Position in leaves(), if it is one.
    int output = kNone;  // Position in outputs(), if it reduces.
    // Values that no later step needs. Their memory is reused while still hot.
    std::vector<ValueId> releases;
  };

  // `outputs` are sharded or partial values of one source. `graph` must outlive
  // the pass. Unless `block_rows` is given, it follows from the widest value.
  static absl::StatusOr<RowPass> Compile(
      const Graph& graph, std::vector<ValueId> outputs,
      std::optional<int64_t> block_rows = std::nullopt);

  // Run's partitions must hold a tensor for each of these nodes, in order.
  const std::vector<const Node*>& leaves() const { return leaves_; }
  // The same for a pass over a site's dataset.
  std::vector<ColumnRead> reads() const;
  const std::vector<ValueId>& outputs() const { return outputs_; }
  const Graph& graph() const { return *graph_; }
  int64_t block_rows() const { return block_rows_; }
  // Null if no node of the pass runs a model.
  const Node* first_model() const { return first_model_; }

  // `locals` has an entry for each of the graph's values, of which the local
  // ones that the pass uses are set. Blocks until done. An error from a kernel
  // names its node's origin.
  absl::StatusOr<std::vector<PassOutput>> Run(absl::Span<const Tensor> locals,
                                              PartitionSource& source,
                                              const PassOptions& options) const;

  // The rest is for running the first rows elsewhere, as on a GPU.
  const std::vector<Step>& steps() const { return steps_; }
  absl::StatusOr<Outputs> EmptyOutputs(const PassOptions& options) const;
  // For a step that is not a leaf, on one block. `values` is by ValueId.
  absl::Status RunStep(const Step& step, std::vector<Tensor>& values,
                       Outputs& outputs, const StopToken* stop) const;
  // As Run, after the rows that gave `totals`.
  absl::StatusOr<Outputs> Resume(Outputs totals,
                                 absl::Span<const Tensor> locals,
                                 PartitionSource& source,
                                 const PassOptions& options) const;

 private:
  class Pipeline;

  RowPass() = default;

  absl::StatusOr<Outputs> RunPartition(absl::Span<const Tensor> locals,
                                       const Partition& partition,
                                       const PassOptions& options) const;

  const Graph* graph_ = nullptr;
  std::vector<ValueId> outputs_;
  std::vector<const Node*> leaves_;
  std::vector<Step> steps_;
  const Node* first_model_ = nullptr;
  int64_t block_rows_ = 0;
};

// Adds the outputs of the rows that follow those of `totals`.
absl::Status MergeOutputs(std::vector<PassOutput>& totals,
                          std::vector<PassOutput> later);

// Joins the blocks, or the sites' parts, of a sharded value of this type.
absl::StatusOr<Tensor> JoinRows(const TensorType& type,
                                absl::Span<const Tensor> parts);

}  // namespace insitu

#endif  // SERVER_ENGINE_ROW_PASS_H_
