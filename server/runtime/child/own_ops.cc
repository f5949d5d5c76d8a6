#include "server/runtime/child/own_ops.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "onnx/defs/schema.h"
#include "server/runtime/child/onnx_walk.h"

namespace insitu {

onnx::NodeProto OpNode(std::string_view op,
                       std::initializer_list<std::string> inputs,
                       const std::string& output) {
  onnx::NodeProto node;
  node.set_op_type(op);
  node.mutable_input()->Assign(inputs.begin(), inputs.end());
  node.add_output(output);
  return node;
}

onnx::NodeProto OwnNode(std::string_view op, DType dtype,
                        const std::string& input, const std::string& output) {
  onnx::NodeProto node = OpNode(OwnOpName(op, dtype), {input}, output);
  node.set_domain(kOwnDomain);
  return node;
}

std::string OwnOpName(std::string_view op, DType dtype) {
  return absl::StrCat(op, "_", dtype);
}

std::string PartName(const std::string& output, std::string_view part) {
  return absl::StrCat(output, "/", kOwnDomain, "/", part);
}

const onnx::AttributeProto& AttributeOf(const onnx::NodeProto& node,
                                        std::string_view name) {
  auto given =
      std::ranges::find(node.attribute(), name, &onnx::AttributeProto::name);
  if (given != node.attribute().end()) return *given;
  const auto& declared =
      onnx::OpSchemaRegistry::Schema(
          node.op_type(), IsStandardDomain(node.domain()) ? "" : node.domain())
          ->attributes();
  auto found = declared.find(std::string(name));
  return found == declared.end() ? onnx::AttributeProto::default_instance()
                                 : found->second.default_value;
}

}  // namespace insitu
