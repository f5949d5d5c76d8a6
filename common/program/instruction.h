// Ops and calls as ND4J's descriptors.
#ifndef COMMON_PROGRAM_INSTRUCTION_H_
#define COMMON_PROGRAM_INSTRUCTION_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/ops/graph.h"
#include "common/ops/op_def.h"
#include "insitu/v1/program.pb.h"

namespace insitu {

inline constexpr int kMaxInstructions = 1'000'000;

// Appends to a descriptor, counting argIndex within each type as ND4J does.
class ArgList {
 public:
  using Arg = org::nd4j::ir::ArgDescriptor;

  // Goes on from the arguments that `op` has.
  explicit ArgList(org::nd4j::ir::OpDescriptor& op);

  Arg& Add(std::string_view name, Arg::ArgType type, bool is_array);

 private:
  org::nd4j::ir::OpDescriptor& op_;
  std::array<int, Arg::ArgType_ARRAYSIZE> counts_ = {};
};

// The op with its arguments declared.
org::nd4j::ir::OpDescriptor DescriptorOf(const OpDef& op);

// The value of an argument that is no tensor.
absl::StatusOr<Attribute> ValueOf(const org::nd4j::ir::ArgDescriptor& arg);

struct DecodedCall {
  const OpDef* op = nullptr;
  Attributes attributes;
};

// Resolves an op of our own domain, and gives the attributes the types that it
// declares.
absl::StatusOr<DecodedCall> DecodeCall(const v1::Instruction& instruction);
void EncodeCall(std::string_view op, const Attributes& attributes,
                v1::Instruction& out);

// The node with its types, using the graph's value ids.
v1::Instruction EncodeNode(const Graph& graph, const Node& node);

}  // namespace insitu

#endif  // COMMON_PROGRAM_INSTRUCTION_H_
