// What a model declares of its inputs and outputs, against what it is given.
#ifndef SERVER_RUNTIME_CHILD_SIGNATURE_H_
#define SERVER_RUNTIME_CHILD_SIGNATURE_H_

#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "insitu/v1/model.pb.h"
#include "onnx/onnx_pb.h"
#include "server/runtime/named_values.h"

namespace insitu {

using ValueInfos = google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>;

// All but what depends on the file's bytes.
v1::ModelMetadata MetadataOf(const onnx::ModelProto& model);

// The inputs by name, each checked against its type. A value for an input of
// optional type is an Optional, whether it was given as one, bare, or not at
// all.
absl::StatusOr<std::map<std::string, Value>> BindInputs(
    const v1::ModelMetadata& signature, NamedValues inputs);

bool Conforms(const Value& value, const onnx::TypeProto& type);

// In ONNX's notation: "float[N,3]", "seq(map(int64, float))".
std::string OnnxTypeText(const onnx::TypeProto& type);
// "`a`, `b`".
std::string NamesText(const ValueInfos& values);
// With each byte that is not UTF-8 as a question mark.
std::string ValidText(std::string_view text);

}  // namespace insitu

#endif  // SERVER_RUNTIME_CHILD_SIGNATURE_H_
