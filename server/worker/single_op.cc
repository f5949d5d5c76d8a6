#include "server/worker/single_op.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "common/base/errors.h"
#include "common/ops/lowering.h"
#include "common/program/type_proto.h"
#include "common/program/value_codec.h"
#include "server/catalogue/onnx/onnx_call.h"
#include "server/catalogue/resolution.h"
#include "server/engine/local_values.h"
#include "server/worker/symbolic_types.h"

namespace insitu {
namespace {

constexpr uint32_t kMaxOutputCount = 1 << 16;

absl::StatusOr<Source> NoDatasets(const std::string&, const Strings&,
                                  const Strings&) {
  return PlanError("datasets are read by programs, through a coordinator");
}

absl::Status NotATensorError() {
  return PlanError("takes tensors, not other kinds of value");
}

// Whether the op goes to ONNX Runtime as it is, or becomes a graph.
absl::StatusOr<bool> IsOnnx(const SingleOp& op, size_t input_count) {
  if (op.output_count > kMaxOutputCount) {
    return PlanError("cannot have ", op.output_count, " outputs");
  }
  ASSIGN_OR_RETURN(const OpFamily family,
                   FamilyOf(op.instruction, input_count));
  return family == OpFamily::kOnnx;
}

absl::StatusOr<ModelFile> ModelOf(const SingleOp& op,
                                  std::vector<OnnxInput> given) {
  ASSIGN_OR_RETURN(
      const OnnxCall call,
      DecodeOnnxCall(op.instruction, static_cast<int>(op.output_count)));
  ASSIGN_OR_RETURN(const std::vector<OnnxInput> inputs,
                   WithGaps(op.instruction, std::move(given)));
  ASSIGN_OR_RETURN(const std::string model, OneNodeModel(call, inputs));
  return ModelFile::CopyOf(model);
}

// Returns the op's outputs. The graph's parameters are its inputs.
absl::StatusOr<std::vector<ValueId>> BuildGraph(
    const SingleOp& op, absl::Span<const TensorType> types,
    std::vector<std::optional<Tensor>> values, Graph& graph) {
  Operands operands;
  for (const TensorType& type : types)
    operands.push_back({graph.AddParameter(type)});
  graph.SetStop(&op.stop);
  Lowering lowering(graph, NoDatasets, std::move(values),
                    op.runtime.Factory(op.caller));
  ASSIGN_OR_RETURN(operands, LowerAnyOp(lowering, op.instruction, operands,
                                        static_cast<int>(op.output_count)));
  if (!graph.sources().empty()) {
    return PlanError(
        "the pool's data is used by programs, through a coordinator");
  }
  if (op.output_count > operands.size()) {
    return PlanError("has ", operands.size(), " output(s), not ",
                     op.output_count);
  }
  if (op.output_count > 0) operands.resize(op.output_count);
  std::vector<ValueId> outputs;
  for (const Operand& output : operands) {
    if (output.table != nullptr) {
      return PlanError("tables are made by programs, through a coordinator");
    }
    outputs.push_back(output.value);
  }
  return outputs;
}

absl::StatusOr<std::vector<Value>> RunAsGraph(
    const SingleOp& op, const std::vector<Value>& inputs) {
  std::vector<Tensor> tensors;
  TensorTypes types;
  for (const Value& input : inputs) {
    if (input.As<Tensor>() == nullptr) return NotATensorError();
    const Tensor& tensor = tensors.emplace_back(*input.As<Tensor>());
    types.push_back({tensor.dtype(), tensor.shape()});
  }
  Graph graph;
  ASSIGN_OR_RETURN(
      const std::vector<ValueId> wanted,
      BuildGraph(op, types, {tensors.begin(), tensors.end()}, graph));
  std::vector<Tensor> values = BindValues(graph, tensors);
  for (const Node& node : graph.nodes()) {
    RETURN_IF_ERROR(op.stop.Check());
    RETURN_IF_ERROR(RunLocalNode(graph, node, values, &op.stop));
  }
  std::vector<Value> outputs;
  outputs.reserve(wanted.size());
  for (ValueId output : wanted) outputs.emplace_back(values[output]);
  return outputs;
}

absl::StatusOr<std::vector<Value>> Run(const SingleOp& op,
                                       const std::vector<Value>& inputs) {
  ASSIGN_OR_RETURN(const bool is_onnx, IsOnnx(op, inputs.size()));
  if (!is_onnx) return RunAsGraph(op, inputs);
  std::vector<OnnxInput> types;
  types.reserve(inputs.size());
  for (const Value& input : inputs) types.push_back({TypeOf(input)});
  ASSIGN_OR_RETURN(const ModelFile model, ModelOf(op, std::move(types)));
  ASSIGN_OR_RETURN(NamedValues outputs,
                   op.runtime.Run(model, {.values = inputs}, {},
                                  Runtime::Threads::kOne, op.caller, op.stop));
  return std::move(outputs.values);
}

absl::StatusOr<OnnxInput> DecodeTypeOrValue(
    const v1::InferOpRequest::Input& given) {
  if (given.type().value_case() != onnx::TypeProto::VALUE_NOT_SET)
    return OnnxInput{given.type()};
  if (!given.has_value())
    return PlanError("an input has neither a type nor a value");
  ASSIGN_OR_RETURN(const Value value, DecodeInline(given.value()));
  OnnxInput input = {TypeOf(value)};
  const auto* tensor = value.As<Tensor>();
  if (tensor != nullptr && IsReal(tensor->dtype())) input.value = *tensor;
  return input;
}

absl::StatusOr<std::vector<onnx::TypeProto>> Infer(const SingleOp& op,
                                                   const TypesOrValues& given) {
  ASSIGN_OR_RETURN(const bool is_onnx, IsOnnx(op, given.size()));
  std::vector<OnnxInput> inputs;
  for (const v1::InferOpRequest::Input& input : given) {
    ASSIGN_OR_RETURN(inputs.emplace_back(), DecodeTypeOrValue(input));
  }
  if (is_onnx) {
    ASSIGN_OR_RETURN(const ModelFile model, ModelOf(op, std::move(inputs)));
    return op.runtime.InferTypes(model, op.caller, op.stop);
  }
  std::vector<onnx::TypeProto> types;
  std::vector<std::optional<Tensor>> values;
  for (const OnnxInput& input : inputs) {
    if (!input.type.has_tensor_type()) return NotATensorError();
    types.push_back(input.type);
    values.push_back(input.value);
  }
  return InferSymbolically(
      types, [&](const TensorTypes& fixed) -> absl::StatusOr<TensorTypes> {
        Graph graph;
        ASSIGN_OR_RETURN(const std::vector<ValueId> wanted,
                         BuildGraph(op, fixed, values, graph));
        TensorTypes outputs;
        for (ValueId output : wanted) outputs.push_back(graph.type(output));
        return outputs;
      });
}

}  // namespace

absl::StatusOr<std::vector<Value>> RunSingleOp(
    const SingleOp& op, const std::vector<Value>& inputs) {
  absl::StatusOr<std::vector<Value>> outputs = Run(op, inputs);
  RETURN_IF_ERROR(WithPrefix(outputs.status(), op.instruction.op().name()));
  return outputs;
}

absl::StatusOr<std::vector<onnx::TypeProto>> InferSingleOp(
    const SingleOp& op, const TypesOrValues& inputs) {
  absl::StatusOr<std::vector<onnx::TypeProto>> types = Infer(op, inputs);
  RETURN_IF_ERROR(WithPrefix(types.status(), op.instruction.op().name()));
  return types;
}

}  // namespace insitu
