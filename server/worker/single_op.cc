#include "server/worker/single_op.h"

#include "common/base/errors.h"
#include "common/ops/lowering.h"
#include "common/program/instruction.h"
#include "server/engine/local_values.h"

namespace insitu {
namespace {

absl::StatusOr<Source> NoDatasets(const std::string&, const Strings&,
                                  const Strings&) {
  return PlanError("datasets are read by programs, through a coordinator");
}

absl::StatusOr<std::vector<Value>> Run(const v1::Instruction& instruction,
                                       absl::Span<const Value> inputs,
                                       const StopToken& stop) {
  ASSIGN_OR_RETURN(const DecodedCall call, DecodeCall(instruction));
  Graph graph;
  std::vector<Tensor> parameters;
  Operands operands;
  for (const Value& input : inputs) {
    const auto* tensor = input.As<Tensor>();
    if (tensor == nullptr) {
      return PlanError("takes tensors, not other kinds of value");
    }
    parameters.push_back(*tensor);
    operands.push_back(
        {graph.AddParameter({tensor->dtype(), tensor->shape()})});
  }
  ASSIGN_OR_RETURN(
      operands,
      Lowering(graph, NoDatasets).Apply(*call.op, operands, call.attributes));
  std::vector<Tensor> values = BindValues(graph, parameters);
  for (const Node& node : graph.nodes()) {
    RETURN_IF_ERROR(stop.Check());
    RETURN_IF_ERROR(RunLocalNode(graph, node, values));
  }
  std::vector<Value> outputs;
  for (const Operand& output : operands) {
    outputs.emplace_back(values[output.value]);
  }
  return outputs;
}

}  // namespace

absl::StatusOr<std::vector<Value>> RunSingleOp(
    const v1::Instruction& instruction, absl::Span<const Value> inputs,
    const StopToken& stop) {
  absl::StatusOr<std::vector<Value>> outputs = Run(instruction, inputs, stop);
  RETURN_IF_ERROR(WithPrefix(outputs.status(), instruction.op().name()));
  return outputs;
}

}  // namespace insitu
