// Values to and from ONNX Runtime's. These throw what its API throws.
#ifndef SERVER_RUNTIME_CHILD_ORT_VALUES_H_
#define SERVER_RUNTIME_CHILD_ORT_VALUES_H_

#include "absl/status/statusor.h"
#include "common/types/value.h"
#include "onnx/onnx_pb.h"
#include "onnxruntime_cxx_api.h"

namespace insitu {

// For a tensor, a map, or a sequence that is not empty. The result may share
// the value's memory, which must be contiguous.
absl::StatusOr<Ort::Value> ToOrt(const Value& value);

// `type` says whether the value is optional, and what an empty one would hold.
absl::StatusOr<Value> FromOrt(const Ort::Value& value,
                              const onnx::TypeProto& type);

// Without shapes.
onnx::TypeProto FromOrtType(const Ort::ConstTypeInfo& type);

}  // namespace insitu

#endif  // SERVER_RUNTIME_CHILD_ORT_VALUES_H_
