#ifndef COMMON_OPS_ELEMENTWISE_OPS_H_
#define COMMON_OPS_ELEMENTWISE_OPS_H_

#include "absl/status/statusor.h"
#include "common/ops/op_def.h"

namespace insitu {

// For any op whose inputs broadcast against each other.
absl::StatusOr<TensorTypes> BroadcastResult(const OpCall& call, DType dtype);
AxisRule BroadcastRule(const OpCall& call, int input, int axis);

}  // namespace insitu

#endif  // COMMON_OPS_ELEMENTWISE_OPS_H_
