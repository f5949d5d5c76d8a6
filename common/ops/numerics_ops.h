// The reduction behind check_numerics.
#ifndef COMMON_OPS_NUMERICS_OPS_H_
#define COMMON_OPS_NUMERICS_OPS_H_

#include <cstdint>

#include "common/ops/op_def.h"

namespace insitu {

// The places in the boolean vector that `numerics.check` gives.
enum NumericsFlag : uint8_t {
  kFoundNan,
  kFoundInfinity,
  kLeftUnchecked,
  kNumericsFlagCount,
};

// Takes a value and then what it was computed from.
const OpDef& NumericsCheckOp();

}  // namespace insitu

#endif  // COMMON_OPS_NUMERICS_OPS_H_
