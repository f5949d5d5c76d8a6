#include "server/runtime/child/onnx_walk.h"

#include <vector>

#include "common/base/errors.h"
#include "common/program/onnx_limits.h"

namespace insitu {

absl::Status ForEachMessage(
    const google::protobuf::Message& root,
    absl::FunctionRef<absl::Status(const google::protobuf::Message&)> visit) {
  RETURN_IF_ERROR(visit(root));
  const google::protobuf::Reflection& reflection = *root.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(root, &fields);
  for (const google::protobuf::FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) continue;
    const int count =
        field->is_repeated() ? reflection.FieldSize(root, field) : 1;
    for (int i = 0; i < count; ++i) {
      RETURN_IF_ERROR(ForEachMessage(
          field->is_repeated() ? reflection.GetRepeatedMessage(root, field, i)
                               : reflection.GetMessage(root, field),
          visit));
    }
  }
  return absl::OkStatus();
}

absl::flat_hash_set<std::string> ConsumedNames(const onnx::GraphProto& graph) {
  absl::flat_hash_set<std::string> names;
  for (const onnx::NodeProto& node : graph.node()) {
    names.insert(node.input().begin(), node.input().end());
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (!attribute.has_g()) continue;
      names.merge(ConsumedNames(attribute.g()));
      for (const auto& output : attribute.g().output())
        names.insert(output.name());
    }
  }
  return names;
}

absl::flat_hash_set<std::string> InitializedNames(
    const onnx::GraphProto& graph) {
  absl::flat_hash_set<std::string> names;
  for (const auto& tensor : graph.initializer()) names.insert(tensor.name());
  for (const auto& sparse : graph.sparse_initializer()) {
    names.insert(sparse.values().name());
  }
  return names;
}

bool IsStandardDomain(std::string_view domain) {
  return domain.empty() || domain == kOnnxDomain;
}

}  // namespace insitu
