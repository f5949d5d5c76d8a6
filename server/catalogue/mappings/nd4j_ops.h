// ND4J's names and argument conventions, mapped onto the catalogue.
#ifndef SERVER_CATALOGUE_MAPPINGS_ND4J_OPS_H_
#define SERVER_CATALOGUE_MAPPINGS_ND4J_OPS_H_

#include <cstddef>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/ops/lowering.h"
#include "insitu/v1/program.pb.h"

namespace insitu {

// In order of name, with the arguments that ND4J's own list gives them.
const org::nd4j::ir::OpDescriptorList& Nd4jDescriptors();

// Whether the op exists, and takes so many inputs and such arguments. It
// decides which domain a bare name means, so it looks at no type or value of an
// input.
absl::Status CheckNd4jSignature(const v1::Instruction& instruction,
                                size_t input_count);

// None of `inputs` is a table or omitted. An `output_count` of 0 asks for all
// of the call's outputs.
absl::StatusOr<Operands> LowerNd4jOp(Lowering& lowering,
                                     const v1::Instruction& instruction,
                                     const Operands& inputs, int output_count);

}  // namespace insitu

#endif  // SERVER_CATALOGUE_MAPPINGS_ND4J_OPS_H_
