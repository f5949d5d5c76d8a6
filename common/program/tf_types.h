// TensorFlow's DataType against ONNX's element types.
#ifndef COMMON_PROGRAM_TF_TYPES_H_
#define COMMON_PROGRAM_TF_TYPES_H_

#include "absl/status/statusor.h"
#include "common/types/dtype.h"
#include "insitu/v1/data_type.pb.h"
#include "onnx/onnx_pb.h"

namespace insitu {

// Takes any number. The error names a type that has no counterpart.
absl::StatusOr<DType> DTypeFromTf(int tf_number);

// The element type of a tensor or sparse tensor, DT_INVALID if TensorFlow has
// none; DT_VARIANT for a container.
v1::DataType TfTypeOf(const onnx::TypeProto& type);

}  // namespace insitu

#endif  // COMMON_PROGRAM_TF_TYPES_H_
