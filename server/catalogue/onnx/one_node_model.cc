// A call of an op as a model, which is the only thing that ONNX Runtime runs.
#include <algorithm>
#include <optional>
#include <utility>

#include "common/base/errors.h"
#include "common/program/onnx_limits.h"
#include "common/program/type_proto.h"
#include "onnx/defs/schema.h"
#include "server/catalogue/onnx/onnx_call.h"

namespace insitu {
namespace {

using Formal = onnx::OpSchema::FormalParameter;

constexpr int64_t kMaxOutputs = 1 << 16;
// Shapes, axes and pads are no longer than this.
constexpr int64_t kMaxBuiltInElements = 2 * kMaxRank;

const onnx::AttributeProto* FindAttribute(const OnnxCall& call,
                                          std::string_view name) {
  auto found = std::ranges::find(call.node.attribute(), name,
                                 &onnx::AttributeProto::name);
  return found == call.node.attribute().end() ? nullptr : &*found;
}

bool IsGiven(absl::Span<const OnnxInput> inputs, size_t position) {
  return position < inputs.size() &&
         inputs[position].type.value_case() != onnx::TypeProto::VALUE_NOT_SET;
}

absl::StatusOr<int64_t> SplitCount(const OnnxCall& call,
                                   absl::Span<const OnnxInput> inputs) {
  if (const auto* count = FindAttribute(call, "num_outputs")) return count->i();
  if (const auto* sizes = FindAttribute(call, "split"))
    return sizes->ints_size();
  if (IsGiven(inputs, 1)) {
    const onnx::TensorShapeProto& sizes = inputs[1].type.tensor_type().shape();
    if (sizes.dim_size() == 1) return sizes.dim(0).dim_value();
  }
  return PlanError("needs `split`, or the number of outputs");
}

// All that the call has. For some ops that depends on their arguments.
absl::StatusOr<int64_t> FullOutputCount(const OnnxCall& call,
                                        absl::Span<const OnnxInput> inputs) {
  const std::string& op = call.node.op_type();
  for (const onnx::AttributeProto& attribute : call.node.attribute()) {
    // A loop's body gives its condition first.
    if (attribute.has_g())
      return attribute.g().output_size() - (op == "Loop" ? 1 : 0);
  }
  if (op == "Split") return SplitCount(call, inputs);
  if (op == "Attention") {
    constexpr size_t kPastKey = 4;
    if (FindAttribute(call, "qk_matmul_output_mode") != nullptr) return 4;
    return IsGiven(inputs, kPastKey) ? 3 : 1;
  }
  if (op == "BatchNormalization") {
    const auto* training = FindAttribute(call, "training_mode");
    if (training == nullptr || training->i() == 0) return 1;
  }
  return std::ssize(call.schema->outputs());
}

absl::Status CheckInputCount(const onnx::OpSchema& schema,
                             absl::Span<const OnnxInput> inputs) {
  const std::vector<Formal>& formals = schema.inputs();
  if (std::ssize(inputs) > schema.max_input()) {
    return PlanError("takes at most ", schema.max_input(), " input(s), not ",
                     inputs.size());
  }
  for (size_t i = 0; i < std::max<size_t>(inputs.size(), schema.min_input());
       ++i) {
    const Formal& formal = formals[std::min(i, formals.size() - 1)];
    if (!IsGiven(inputs, i) && formal.GetOption() != onnx::OpSchema::Optional) {
      return PlanError("needs the input `", formal.GetName(), "`");
    }
  }
  return absl::OkStatus();
}

// Readable in errors, and unlike any name inside a graph that is an attribute.
std::string ValueName(const OnnxCall& call, std::string_view separator,
                      const std::vector<Formal>& formals, size_t position) {
  const Formal& formal = formals[std::min(position, formals.size() - 1)];
  std::string name =
      absl::StrCat(call.node.op_type(), separator, formal.GetName());
  if (formal.GetOption() == onnx::OpSchema::Variadic) {
    absl::StrAppend(&name, "[", position + 1 - formals.size(), "]");
  }
  return name;
}

void WriteTensor(const Tensor& tensor, onnx::TensorProto& out) {
  out.set_data_type(static_cast<int>(tensor.dtype()));
  out.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
  out.set_raw_data(std::string_view(tensor.data<char>(), tensor.ByteSize()));
}

void AddOpset(std::string_view domain, int64_t version,
              onnx::ModelProto& model) {
  onnx::OperatorSetIdProto& opset = *model.add_opset_import();
  opset.set_domain(domain);
  opset.set_version(version);
}

// Data stays an input, so that the model is the same whatever its values.
bool MayDecideShape(const onnx::OpSchema& schema, size_t position,
                    const TensorType& type) {
  if (!IsReal(type.dtype) || type.rank() > 1 || RowAxisOf(type.shape) >= 0 ||
      ElementCount(type.shape) > kMaxBuiltInElements) {
    return false;
  }
  const std::vector<Formal>& formals = schema.inputs();
  return !IsFloat(type.dtype) || formals.empty() ||
         formals[std::min(position, formals.size() - 1)]
                 .GetDifferentiationCategory() !=
             onnx::OpSchema::Differentiable;
}

}  // namespace

absl::StatusOr<std::string> OneNodeModel(const OnnxCall& call,
                                         absl::Span<const OnnxInput> inputs) {
  const onnx::OpSchema& schema = *call.schema;
  RETURN_IF_ERROR(CheckInputCount(schema, inputs));
  int64_t output_count = call.output_count;
  if (output_count == 0) {
    ASSIGN_OR_RETURN(output_count, FullOutputCount(call, inputs));
  }
  if (output_count < std::max(1, schema.min_output()) ||
      output_count > std::min<int64_t>(schema.max_output(), kMaxOutputs)) {
    return PlanError("cannot have ", output_count, " output(s)");
  }

  onnx::ModelProto model;
  model.set_ir_version(kNewestIrVersion);
  const bool is_ml = !schema.domain().empty();
  AddOpset("", is_ml ? kNewestOnnxOpset : call.opset, model);
  AddOpset(kOnnxMlDomain, is_ml ? call.opset : kNewestOnnxMlOpset, model);
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.set_name(schema.Name());
  onnx::NodeProto& node = *graph.add_node() = call.node;
  for (size_t i = 0; i < inputs.size(); ++i) {
    std::string& name = *node.add_input();
    if (!IsGiven(inputs, i)) continue;
    name = ValueName(call, ".", schema.inputs(), i);
    if (inputs[i].value) {
      onnx::TensorProto& initializer = *graph.add_initializer();
      initializer.set_name(name);
      WriteTensor(*inputs[i].value, initializer);
    } else {
      onnx::ValueInfoProto& input = *graph.add_input();
      input.set_name(name);
      *input.mutable_type() = inputs[i].type;
    }
  }
  for (int64_t i = 0; i < output_count; ++i) {
    node.add_output(ValueName(call, ":", schema.outputs(), i));
    graph.add_output()->set_name(node.output(static_cast<int>(i)));
  }
  return model.SerializeAsString();
}

absl::StatusOr<Operands> LowerAsModel(Lowering& lowering, const OnnxCall& call,
                                      const Operands& inputs) {
  std::vector<OnnxInput> described(inputs.size());

  Operands fed;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].omitted()) continue;
    TensorType type = lowering.type(inputs[i]);
    if (MayDecideShape(*call.schema, i, type)) {
      described[i].value = lowering.ValueOf(inputs[i]);
    }
    // Or the model, and so its id, would differ from one row set to another.
    std::ranges::replace_if(type.shape, IsRowDim, RowDim(0));
    described[i].type = ToTypeProto(type);
    if (!described[i].value) fed.push_back(inputs[i]);
  }
  ASSIGN_OR_RETURN(std::string model, OneNodeModel(call, described));
  return lowering.ApplyModel(std::move(model), fed);
}

}  // namespace insitu
