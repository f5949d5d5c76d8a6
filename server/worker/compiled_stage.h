#ifndef SERVER_WORKER_COMPILED_STAGE_H_
#define SERVER_WORKER_COMPILED_STAGE_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/ops/graph.h"
#include "insitu/v1/link.pb.h"
#include "server/engine/row_pass.h"

namespace insitu {

using Schemas = std::map<std::string, std::vector<ColumnSchema>>;

// A stage as the worker typed and placed it, with one pass for each dataset.
struct CompiledStage {
  struct Pass {
    std::string dataset;
    RowPass rows;
    // For each of its outputs, the places among the stage's. There can be
    // several: row sets that differ only in other sites are one here.
    std::vector<std::vector<int>> positions;
  };

  Graph graph;  // Its parameters are the stage's inputs.
  std::vector<TensorType> input_types;
  std::vector<Pass> passes;
  int output_count = 0;
};

// Where a stage's rows come from: a site's datasets, or the pool's partitions.
class StageRows {
 public:
  virtual ~StageRows() = default;

  // The type of every instruction on these rows.
  virtual v1::InstructionType type() const = 0;
  virtual const OpDef& leaf_op() const = 0;
  // For each call of that op, in order.
  virtual absl::StatusOr<ValueId> AddLeaf(Graph& graph,
                                          const v1::Instruction& instruction,
                                          const Attributes& attributes) = 0;
};

// The stage may come from anyone. It can run only these models.
absl::StatusOr<std::shared_ptr<const CompiledStage>> CompileStage(
    const v1::Stage& stage, StageRows& rows, absl::Span<const ModelRef> models,
    const StopToken& stop);

// Likewise, at a site. It can read only the datasets in `schemas`.
absl::StatusOr<std::shared_ptr<const CompiledStage>> CompileStage(
    const v1::Stage& stage, const std::string& site, const Schemas& schemas,
    absl::Span<const ModelRef> models, const StopToken& stop);

// Fails for a stage that would make a site's rows movable.
absl::Status CheckNotForPool(const v1::Stage& stage);

absl::Status CheckInputs(const CompiledStage& stage,
                         absl::Span<const Tensor> inputs);

// The position of an instruction, to name in a refusal.
std::optional<int64_t> FirstToRunModel(const v1::Stage& stage);

// Equal for two requests only if they compile alike.
std::string StageCacheKey(const v1::RunStage& request);

}  // namespace insitu

#endif  // SERVER_WORKER_COMPILED_STAGE_H_
