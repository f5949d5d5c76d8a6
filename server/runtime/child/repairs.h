#ifndef SERVER_RUNTIME_CHILD_REPAIRS_H_
#define SERVER_RUNTIME_CHILD_REPAIRS_H_

#include "onnx/onnx_pb.h"
#include "onnxruntime_cxx_api.h"

namespace insitu {

// Rewrites the nodes, in subgraphs too, for whose element type ONNX Runtime has
// no kernel or a faulty one, and registers the kernels that they then need.
void RepairKernels(onnx::ModelProto& model, Ort::SessionOptions& options);

}  // namespace insitu

#endif  // SERVER_RUNTIME_CHILD_REPAIRS_H_
