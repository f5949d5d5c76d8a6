#include "server/worker/pool/pool_stage.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/program/type_proto.h"

namespace insitu {
namespace {

class PartitionRows final : public StageRows {
 public:
  v1::InstructionType type() const override { return v1::SPARK; }
  const OpDef& leaf_op() const override { return PartitionOp(); }

  absl::StatusOr<ValueId> AddLeaf(Graph& graph,
                                  const v1::Instruction& instruction,
                                  const Attributes&) override {
    onnx::TypeProto row;
    if (instruction.output_types_size() == 1) row = instruction.output_types(0);
    auto& dims = *row.mutable_tensor_type()->mutable_shape()->mutable_dim();
    if (dims.empty() || dims.size() > kMaxRank) {
      return PlanError("needs a tensor type with the rows in front");
    }
    dims.erase(dims.begin());
    ASSIGN_OR_RETURN(const TensorType type, StaticTensorType(row));
    // Equal leaves would become one. The number of rows matters to no
    // primitive.
    const ValueId leaf =
        graph.AddPartition(graph.AddMovableRows({}), type,
                           {.attributes = {{"data", absl::StrCat(count())}}});
    positions_.emplace(leaf, count());
    return leaf;
  }

  int count() const { return static_cast<int>(positions_.size()); }
  int PositionOf(ValueId leaf) const { return positions_.at(leaf); }

 private:
  absl::flat_hash_map<ValueId, int> positions_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const PoolStage>> PoolStage::Compile(
    const v1::Stage& stage, absl::Span<const ModelRef> models,
    const StopToken& stop) {
  if (stage.outputs().empty()) return PlanError("the stage has no outputs");
  PartitionRows rows;
  auto result = std::make_shared<PoolStage>();
  ASSIGN_OR_RETURN(result->compiled_, CompileStage(stage, rows, models, stop));
  result->outputs_.resize(stage.outputs_size());
  const auto& positions = result->compiled_->passes[0].positions;
  for (int i = 0; i < std::ssize(positions); ++i) {
    for (int position : positions[i]) result->outputs_[position] = i;
  }
  result->leaf_count_ = rows.count();
  for (const Node* leaf : result->pass().leaves()) {
    result->leaves_.push_back(rows.PositionOf(leaf->outputs[0]));
  }
  return result;
}

}  // namespace insitu
