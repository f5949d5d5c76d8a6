// Types as onnx.TypeProto.
#ifndef COMMON_PROGRAM_TYPE_PROTO_H_
#define COMMON_PROGRAM_TYPE_PROTO_H_

#include "absl/status/statusor.h"
#include "common/ops/op_def.h"
#include "common/types/value.h"
#include "onnx/onnx_pb.h"

namespace insitu {

// A row axis becomes the dim_param "rows:N", where N tells row sets apart.
onnx::TypeProto ToTypeProto(const TensorType& type);
// For a tensor type whose lengths are all given.
absl::StatusOr<TensorType> StaticTensorType(const onnx::TypeProto& type);
// Whether `claimed` is `type`, whatever it calls the row axis.
bool Describes(const onnx::TypeProto& claimed, const TensorType& type);

onnx::TypeProto TableTypeProto();

// Requires a value that passes CheckValue. The elements of a container may
// differ in shape, so their type has none unless it was declared.
onnx::TypeProto TypeOf(const Value& value);

// Checks that the parts of a value agree: sparse indices are in bounds, a
// container's elements have one type, a table's columns have one length.
absl::Status CheckValue(const Value& value);

}  // namespace insitu

#endif  // COMMON_PROGRAM_TYPE_PROTO_H_
