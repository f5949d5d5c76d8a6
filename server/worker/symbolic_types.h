#ifndef SERVER_WORKER_SYMBOLIC_TYPES_H_
#define SERVER_WORKER_SYMBOLIC_TYPES_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/ops/op_def.h"
#include "onnx/onnx_pb.h"

namespace insitu {

// Extends an inference on fixed lengths to tensor types with symbolic ones, by
// trying small and huge lengths for the symbols. A result's length is a number
// or a symbol if it is that in each trial, and unknown otherwise.
absl::StatusOr<std::vector<onnx::TypeProto>> InferSymbolically(
    absl::Span<const onnx::TypeProto> inputs,
    absl::FunctionRef<absl::StatusOr<TensorTypes>(const TensorTypes&)> infer);

}  // namespace insitu

#endif  // SERVER_WORKER_SYMBOLIC_TYPES_H_
