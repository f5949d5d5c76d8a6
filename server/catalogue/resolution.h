// Which domain's op an instruction means.
#ifndef SERVER_CATALOGUE_RESOLUTION_H_
#define SERVER_CATALOGUE_RESOLUTION_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/errors.h"
#include "common/ops/lowering.h"
#include "insitu/v1/program.pb.h"

namespace insitu {

inline constexpr std::string_view kNd4jDomain = "nd4j";

// In the order in which a bare name is looked up. ONNX's two domains share no
// name, and count as one.
enum class OpFamily : uint8_t { kOwn, kOnnx, kNd4j };

// Those that have an op of this name, within `domain` if that is not empty.
// Fails rather than give none.
absl::StatusOr<std::vector<OpFamily>> FamiliesWith(std::string_view name,
                                                   std::string_view domain);

// The first of those whose op takes the call's attributes and so many inputs;
// if none does, the first, which will say why not.
absl::StatusOr<OpFamily> FamilyOf(const v1::Instruction& instruction,
                                  size_t given_inputs);

// The inputs in the op's own positions, with T() for each that is left out.
template <typename T>
absl::StatusOr<std::vector<T>> WithGaps(const v1::Instruction& instruction,
                                        std::vector<T> given) {
  std::vector<T> inputs;
  auto next = given.begin();
  for (uint32_t position : instruction.omitted_inputs()) {
    while (inputs.size() < position && next != given.end()) {
      inputs.push_back(std::move(*next++));
    }
    if (inputs.size() != position) {
      return PlanError("`omitted_inputs` must rise, and lie among the inputs");
    }
    inputs.emplace_back();
  }
  std::move(next, given.end(), std::back_inserter(inputs));
  return inputs;
}

// An InstructionLowerer for the ops of all domains.
absl::StatusOr<Operands> LowerAnyOp(Lowering& lowering,
                                    const v1::Instruction& instruction,
                                    const Operands& inputs, int output_count);

}  // namespace insitu

#endif  // SERVER_CATALOGUE_RESOLUTION_H_
