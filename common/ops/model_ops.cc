// The op that applies an ONNX model to arrays.
#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/ops/model.h"

namespace insitu {
namespace {

absl::StatusOr<TensorTypes> InferModel(const OpCall& call) {
  const StopToken never;
  ASSIGN_OR_RETURN(
      ModelTypes types,
      call.model->Infer({call.inputs, call.attributes.Get<bool>("row_by_row")},
                        call.stop ? *call.stop : never));
  return std::move(types.outputs);
}

// Inference has proved this, for every row axis at once.
AxisRule ModelRule(const OpCall& call, int /*input*/, int /*axis*/) {
  AxisRule rule = {.kind = AxisRule::Kind::kKeep,
                   .output_axis = AxisRule::kAxisOfEachType};
  for (const TensorType& type : call.inputs) {
    rule.aligned.push_back(RowAxisOf(type.shape));
  }
  return rule;
}

}  // namespace

void DeclareModelOps(std::vector<OpDef>& ops) {
  ops.push_back({.name = "model",
                 .attributes = {{"model", AttributeType::kString, true},
                                {"row_by_row", AttributeType::kBool}},
                 .variadic_inputs = true,
                 .variadic_outputs = true,
                 .runs_model = true,
                 .infer = InferModel,
                 .axis_rule = ModelRule});
}

}  // namespace insitu
