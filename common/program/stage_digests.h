// Names for what a stage computes, which do not depend on its ids, its source
// locations or the site. Approvals store them, so they must never change.
#ifndef COMMON_PROGRAM_STAGE_DIGESTS_H_
#define COMMON_PROGRAM_STAGE_DIGESTS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/types/tensor.h"
#include "insitu/v1/link.pb.h"

namespace insitu {

// A SHA-256 of the type, the shape and the elements.
absl::StatusOr<std::string> TensorDigest(const Tensor& tensor);

struct StageDigests {
  // `inputs` has a text that stands for each of the stage's inputs, such as its
  // TensorDigest. The stage may come from anyone.
  static absl::StatusOr<StageDigests> Of(const v1::Stage& stage,
                                         absl::Span<const std::string> inputs);

  // A SHA-256 for each output, of only what that output depends on.
  std::vector<std::string> outputs;
  // A SHA-256 of all inputs, instructions, models and outputs.
  std::string whole;
};

}  // namespace insitu

#endif  // COMMON_PROGRAM_STAGE_DIGESTS_H_
