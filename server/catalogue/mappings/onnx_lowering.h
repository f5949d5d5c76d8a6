#ifndef SERVER_CATALOGUE_MAPPINGS_ONNX_LOWERING_H_
#define SERVER_CATALOGUE_MAPPINGS_ONNX_LOWERING_H_

#include "absl/status/statusor.h"
#include "common/ops/lowering.h"
#include "server/catalogue/onnx/onnx_call.h"

namespace insitu {

// Adds an ONNX op of a program to its graph: as our own primitives where they
// mean exactly the same, so that it can reduce over a site's rows, and
// otherwise through LowerAsModel. `inputs` are as for that, and none is a table
// or weak.
absl::StatusOr<Operands> LowerOnnxOp(Lowering& lowering, const OnnxCall& call,
                                     const Operands& inputs);

}  // namespace insitu

#endif  // SERVER_CATALOGUE_MAPPINGS_ONNX_LOWERING_H_
