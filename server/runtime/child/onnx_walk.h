#ifndef SERVER_RUNTIME_CHILD_ONNX_WALK_H_
#define SERVER_RUNTIME_CHILD_ONNX_WALK_H_

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "onnx/onnx_pb.h"

namespace insitu {

// Visits a message and every message inside it, until one fails. It goes by
// reflection, so it misses no place where ONNX can keep a tensor or a node.
absl::Status ForEachMessage(
    const google::protobuf::Message& root,
    absl::FunctionRef<absl::Status(const google::protobuf::Message&)> visit);

// Every name that a node takes or a subgraph returns, at any depth.
absl::flat_hash_set<std::string> ConsumedNames(const onnx::GraphProto& graph);

// The names that have a default value.
absl::flat_hash_set<std::string> InitializedNames(
    const onnx::GraphProto& graph);

// It has two spellings.
bool IsStandardDomain(std::string_view domain);

// Keeps the order of the rest.
template <typename T, typename Predicate>
void EraseIf(google::protobuf::RepeatedPtrField<T>& field,
             Predicate is_erased) {
  field.erase(std::remove_if(field.begin(), field.end(), is_erased),
              field.end());
}

}  // namespace insitu

#endif  // SERVER_RUNTIME_CHILD_ONNX_WALK_H_
