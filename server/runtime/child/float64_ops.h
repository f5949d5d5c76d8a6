// Float64 for the elementwise ops that ONNX Runtime has in float32 alone.
#ifndef SERVER_RUNTIME_CHILD_FLOAT64_OPS_H_
#define SERVER_RUNTIME_CHILD_FLOAT64_OPS_H_

#include "onnx/onnx_pb.h"
#include "onnxruntime_cxx_api.h"

namespace insitu {

// Rewrites those nodes of the model, in its subgraphs too, and registers the
// kernel that they then need.
void SupplyFloat64Ops(onnx::ModelProto& model, Ort::SessionOptions& options);

}  // namespace insitu

#endif  // SERVER_RUNTIME_CHILD_FLOAT64_OPS_H_
