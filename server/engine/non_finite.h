// Tells a NaN or an infinity that an op produced from one that it passed on.
#ifndef SERVER_ENGINE_NON_FINITE_H_
#define SERVER_ENGINE_NON_FINITE_H_

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/types/tensor.h"

namespace insitu {

struct NonFinite {
  bool nan = false;
  bool infinity = false;
};

// Nothing, for a tensor that is not of floats.
NonFinite NonFiniteIn(const Tensor& tensor);

// What `numerics.check` finds in whole tensors: the first is the value, and the
// others are its sources.
absl::StatusOr<NonFinite> NonFiniteProduced(absl::Span<const Tensor> tensors,
                                            bool elementwise);

}  // namespace insitu

#endif  // SERVER_ENGINE_NON_FINITE_H_
