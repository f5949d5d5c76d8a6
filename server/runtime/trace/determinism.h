#ifndef SERVER_RUNTIME_TRACE_DETERMINISM_H_
#define SERVER_RUNTIME_TRACE_DETERMINISM_H_

#include "absl/status/status.h"
#include "onnx/onnx_pb.h"

namespace insitu {

// Fails with a RowAxisError that names the node if the model may draw random
// numbers, in any subgraph. A row's result would then depend on the rows run
// before it. `model` has no local functions, and its defaults are not replaced.
absl::Status CheckDeterministic(const onnx::ModelProto& model);

}  // namespace insitu

#endif  // SERVER_RUNTIME_TRACE_DETERMINISM_H_
