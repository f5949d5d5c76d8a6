// What a site's operator approves. Sites store these hashes, so the way they
// are computed must never change; docs/policy.md spells it out.
#ifndef COMMON_APPROVALS_APPROVAL_HASH_H_
#define COMMON_APPROVALS_APPROVAL_HASH_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/ops/op_def.h"
#include "common/types/tensor.h"
#include "insitu/v1/link.pb.h"

namespace insitu {

inline constexpr std::string_view kApprovedMode = "approved";
inline constexpr std::string_view kApprovalRule = "approval";

// 64 hexadecimal digits, from the request's `stage` and `open_inputs` alone, so
// they are the same at every site, for every analyst and every dataset version.
// `inputs` are the stage's, in order; the values of open ones are not looked
// at. The request may come from anyone.
absl::StatusOr<std::string> ApprovalHash(const v1::RunStage& request,
                                         absl::Span<const Tensor> inputs);

// Likewise, but of the inputs' types alone, whether they are open or not.
absl::StatusOr<std::string> StructureHash(const v1::Stage& stage);

// The first digits, for people.
std::string_view ShortHash(std::string_view hash);

// One of a stage's inputs, as far as an approval covers it.
struct CoveredInput {
  TensorType type;
  // Exactly one of these is set. They point into CoveredInputs' arguments.
  const Tensor* literal = nullptr;
  const v1::OpenInput* open = nullptr;
};

absl::StatusOr<std::vector<CoveredInput>> CoveredInputs(
    const v1::RunStage& request, absl::Span<const Tensor> inputs);

}  // namespace insitu

#endif  // COMMON_APPROVALS_APPROVAL_HASH_H_
