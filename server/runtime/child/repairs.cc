#include "server/runtime/child/repairs.h"

#include <stdexcept>
#include <string>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "common/program/onnx_limits.h"
#include "onnx/shape_inference/implementation.h"
#include "server/runtime/child/onnx_walk.h"
#include "server/runtime/child/own_ops.h"

namespace insitu {
namespace {

// ONNX's number for the element type of each tensor that a graph can see.
using ElementTypes = absl::flat_hash_map<std::string, int>;

// None for a node that is fine as it is.
Nodes Repaired(const onnx::NodeProto& node, const ElementTypes& types,
               int64_t opset) {
  const auto first =
      node.input().empty() ? types.end() : types.find(node.input(0));
  const absl::StatusOr<DType> dtype =
      DTypeFromNumber(first == types.end() ? 0 : first->second);
  if (!dtype.ok()) return {};
  if (*dtype == DType::kFloat64 && LacksFloat64(node)) return InFloat64(node);
  return ComparesElements(node) ? WithSoundComparisons(node, *dtype, opset)
                                : Nodes();
}

// `typed` is `graph` after type inference. Returns whether it changed anything.
bool RepairGraph(onnx::GraphProto& graph, const onnx::GraphProto& typed,
                 ElementTypes types, int64_t opset) {
  for (const auto* values :
       {&typed.input(), &typed.value_info(), &typed.output()}) {
    for (const onnx::ValueInfoProto& value : *values) {
      const int number = value.type().tensor_type().elem_type();
      if (number != 0) types[value.name()] = number;
    }
  }
  for (const onnx::TensorProto& tensor : typed.initializer())
    types[tensor.name()] = tensor.data_type();
  bool changed = false;
  google::protobuf::RepeatedPtrField<onnx::NodeProto> nodes;
  nodes.Swap(graph.mutable_node());
  for (int i = 0; i < nodes.size(); ++i) {
    onnx::NodeProto& node = nodes[i];
    for (int j = 0; j < node.attribute_size(); ++j) {
      if (!node.attribute(j).has_g()) continue;
      changed |= RepairGraph(*node.mutable_attribute(j)->mutable_g(),
                             typed.node(i).attribute(j).g(), types, opset);
    }
    Nodes parts = Repaired(node, types, opset);
    changed |= !parts.empty();
    if (parts.empty()) parts.push_back(std::move(node));
    for (onnx::NodeProto& part : parts) *graph.add_node() = std::move(part);
  }
  return changed;
}

// A cheap test that spares most models a copy and an inference.
bool MayNeedRepair(const onnx::ModelProto& model) {
  using google::protobuf::DynamicCastMessage;
  bool compares = false;
  bool lacks_float64 = false;
  bool has_float64 = false;
  ForEachMessage(model, [&](const google::protobuf::Message& part) {
    int number = 0;
    if (const auto* node = DynamicCastMessage<onnx::NodeProto>(&part)) {
      compares |= ComparesElements(*node);
      lacks_float64 |= LacksFloat64(*node);
    } else if (const auto* tensor =
                   DynamicCastMessage<onnx::TensorProto>(&part)) {
      number = tensor->data_type();
    } else if (const auto* type =
                   DynamicCastMessage<onnx::TypeProto::Tensor>(&part)) {
      number = type->elem_type();
    } else if (const auto* attribute =
                   DynamicCastMessage<onnx::AttributeProto>(&part)) {
      number = static_cast<int>(attribute->i());
    }
    has_float64 |= number == onnx::TensorProto::DOUBLE;
    return absl::OkStatus();
  }).IgnoreError();
  return compares || (lacks_float64 && has_float64);
}

int64_t StandardOpset(const onnx::ModelProto& model) {
  for (const onnx::OperatorSetIdProto& opset : model.opset_import()) {
    if (IsStandardDomain(opset.domain())) return opset.version();
  }
  return kNewestOnnxOpset;
}

}  // namespace

void RepairKernels(onnx::ModelProto& model, Ort::SessionOptions& options) {
  if (!MayNeedRepair(model)) return;
  onnx::ModelProto typed = model;
  // A wrong shape that the model declares must not stop the inference.
  typed.mutable_graph()->clear_value_info();
  for (auto& output : *typed.mutable_graph()->mutable_output())
    output.clear_type();
  try {
    onnx::shape_inference::InferShapes(typed);
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
    // The types found so far still hold, and ONNX Runtime says what is wrong.
  }
  if (!RepairGraph(*model.mutable_graph(), typed.graph(), {},
                   StandardOpset(model)))
    return;
  onnx::OperatorSetIdProto& opset = *model.add_opset_import();
  opset.set_domain(kOwnDomain);
  opset.set_version(1);
  static const absl::NoDestructor<Ort::CustomOpDomain> kOwnOps([] {
    Ort::CustomOpDomain domain(kOwnDomain);
    AddFloat64Op(domain);
    AddExtremeOps(domain);
    return domain;
  }());
  options.Add(*kOwnOps);
}

}  // namespace insitu
