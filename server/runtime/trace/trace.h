// Follows types, and the row axis, through an ONNX graph. It calls libonnx on
// an analyst's model, so it runs in the runtime's process and not in a daemon.
#ifndef SERVER_RUNTIME_TRACE_TRACE_H_
#define SERVER_RUNTIME_TRACE_TRACE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/ops/op_def.h"
#include "onnx/onnx_pb.h"

namespace insitu {

// The most rows that a proof covers in one run of the model. Beyond it, a shape
// that the model computes in int32 could wrap around.
inline constexpr int64_t kMaxTracedRows = int64_t{1} << 20;

struct TracedInput {
  std::string name;
  // No length is unknown. Any row axis is RowDim(0).
  TensorType type;
};

struct Trace {
  // For each of the graph's outputs. Empty for one that is no tensor, or whose
  // element type or rank cannot be worked out.
  std::vector<std::optional<TensorType>> outputs;
  // What one row takes in the widest value that has rows.
  int64_t row_bytes = 0;
};

// `model` has no local functions. `inputs` are those without an initializer.
// The types and shapes that the model declares count for nothing.
//
// If an input has a row axis, this proves that, from 2 to kMaxTracedRows rows,
// row i of each output depends on nothing but row i of the inputs: not on
// another row, on i, or on the number of rows. Each output is then a tensor
// with one row axis and no unknown length. Failing that, the error is a
// RowAxisError that names the node or the output, and says whether it mixes
// rows or merely cannot be followed.
//
// With no row axis it only infers, and lengths may be kUnknownDim.
absl::StatusOr<Trace> TraceModel(const onnx::ModelProto& model,
                                 absl::Span<const TracedInput> inputs);

}  // namespace insitu

#endif  // SERVER_RUNTIME_TRACE_TRACE_H_
