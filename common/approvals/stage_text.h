#ifndef COMMON_APPROVALS_STAGE_TEXT_H_
#define COMMON_APPROVALS_STAGE_TEXT_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/ops/op_def.h"
#include "common/types/tensor.h"
#include "insitu/v1/link.pb.h"

namespace insitu {

// kHidden shows only the literals' types, and none of the open inputs'
// descriptions, which may quote literals.
enum class Literals : uint8_t { kShown, kHidden };

// Lines for a statistician: what the stage reads, computes and would release.
// They come from what ApprovalHash covers and from nothing else, and the
// arguments are as there. `output_types` are those that the site derived, if it
// has. RESOURCE_EXHAUSTED if the text would be too long for anyone to read.
absl::StatusOr<std::string> StageText(
    const v1::RunStage& request, absl::Span<const Tensor> inputs,
    Literals literals, absl::Span<const TensorType> output_types = {});

}  // namespace insitu

#endif  // COMMON_APPROVALS_STAGE_TEXT_H_
