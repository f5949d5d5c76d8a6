#ifndef SERVER_RUNTIME_TRACE_OUTPUT_TYPES_H_
#define SERVER_RUNTIME_TRACE_OUTPUT_TYPES_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "onnx/shape_inference/implementation.h"
#include "server/runtime/trace/step.h"

namespace insitu::tracing {

// The element types and shapes that ONNX Runtime gives the node's outputs for
// `row_count` rows. They are libonnx's, filled in where it has no inference and
// withheld where the two disagree. A node with subgraphs needs `outer`.
absl::StatusOr<Facts> OutputTypes(
    const Step& step, int64_t row_count,
    onnx::shape_inference::GraphInferenceContext* outer = nullptr);

}  // namespace insitu::tracing

#endif  // SERVER_RUNTIME_TRACE_OUTPUT_TYPES_H_
