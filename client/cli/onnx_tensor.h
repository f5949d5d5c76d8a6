#ifndef CLIENT_CLI_ONNX_TENSOR_H_
#define CLIENT_CLI_ONNX_TENSOR_H_

#include "absl/status/statusor.h"
#include "common/types/tensor.h"
#include "onnx/onnx_pb.h"

namespace insitu::cli {

// Takes any element type, as raw or as typed data. Refuses external data.
absl::StatusOr<Tensor> FromOnnxTensor(const onnx::TensorProto& proto);

}  // namespace insitu::cli

#endif  // CLIENT_CLI_ONNX_TENSOR_H_
