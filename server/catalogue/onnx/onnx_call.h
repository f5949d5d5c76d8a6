// Calls of the ops of ONNX's standard and ai.onnx.ml domains.
#ifndef SERVER_CATALOGUE_ONNX_ONNX_CALL_H_
#define SERVER_CATALOGUE_ONNX_ONNX_CALL_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/ops/lowering.h"
#include "common/types/value.h"
#include "insitu/v1/program.pb.h"
#include "onnx/onnx_pb.h"

namespace onnx {
class OpSchema;
}  // namespace onnx

namespace insitu {

struct OnnxCall {
  const onnx::OpSchema* schema = nullptr;
  int64_t opset = 0;
  // The op, and the attributes that were given, typed as the schema has them.
  // It has no inputs or outputs.
  onnx::NodeProto node;
  // 0 asks for all that the call has.
  int output_count = 0;
};

// Checks the attributes' names and types against the op's schema.
absl::StatusOr<OnnxCall> DecodeOnnxCall(const v1::Instruction& instruction,
                                        int output_count);

struct OnnxInput {
  // Not set for an input that is left out.
  onnx::TypeProto type;
  // If set, it becomes part of the model instead of an input of it, so that it
  // can decide a shape. Contiguous, and of a real type.
  std::optional<Tensor> value;
};

// A serialised model of this one node. Its inputs and outputs are in the op's
// order, and its outputs have no declared types.
absl::StatusOr<std::string> OneNodeModel(const OnnxCall& call,
                                         absl::Span<const OnnxInput> inputs);

// Adds the call to a graph as a model of one node, for ONNX Runtime to run.
// `inputs` has an omitted Operand for each one that is left out.
absl::StatusOr<Operands> LowerAsModel(Lowering& lowering, const OnnxCall& call,
                                      const Operands& inputs);

}  // namespace insitu

#endif  // SERVER_CATALOGUE_ONNX_ONNX_CALL_H_
