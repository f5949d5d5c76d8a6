#ifndef SERVER_WORKER_POOL_POOL_STAGE_H_
#define SERVER_WORKER_POOL_POOL_STAGE_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "server/worker/compiled_stage.h"

namespace insitu {

// A stage of the pool, which is one pass.
class PoolStage {
 public:
  // The stage may come from anyone.
  static absl::StatusOr<std::shared_ptr<const PoolStage>> Compile(
      const v1::Stage& stage, absl::Span<const ModelRef> models,
      const StopToken& stop);

  const CompiledStage& compiled() const { return *compiled_; }
  const RowPass& pass() const { return compiled_->passes[0].rows; }
  const TensorType& TypeOfOutput(size_t output) const {
    return compiled_->graph.type(pass().outputs()[output]);
  }
  // For each of the stage's outputs, its position among the pass's.
  const std::vector<int>& outputs() const { return outputs_; }

  // How many `pool.partition` instructions the stage has.
  int leaf_count() const { return leaf_count_; }
  // For each of the pass's leaves, its position among those.
  const std::vector<int>& leaves() const { return leaves_; }
  const TensorType& TypeOfLeaf(size_t leaf) const {
    return compiled_->graph.type(pass().leaves()[leaf]->outputs[0]);
  }

  // The length of a row axis that no filter has shortened.
  int64_t all_rows() const { return TypeOfLeaf(0).shape[0]; }

 private:
  std::shared_ptr<const CompiledStage> compiled_;
  std::vector<int> outputs_;
  int leaf_count_ = 0;
  std::vector<int> leaves_;
};

}  // namespace insitu

#endif  // SERVER_WORKER_POOL_POOL_STAGE_H_
