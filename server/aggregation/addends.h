// A combiner's state as a ring vector, so that the sites' vectors add up to
// that of the pooled state. docs/security.md has the layout.
//
// Whatever is special about one site's part, such as a NaN or a value out of
// range, is marked by a random word. The total then shows that some site made
// the mark, but not which or how many.
#ifndef SERVER_AGGREGATION_ADDENDS_H_
#define SERVER_AGGREGATION_ADDENDS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "common/ops/op_def.h"
#include "server/aggregation/ring.h"
#include "server/engine/combiner.h"

namespace insitu {

// `like` is any state of the combiner, here and below.
absl::StatusOr<RingVector> ZeroAddend(AdditiveForm form, const Tensors& like);
absl::StatusOr<RingVector> EncodeAddend(AdditiveForm form, const Tensors& state,
                                        int64_t rows);

struct PooledState {
  Tensors state;
  int64_t rows = 0;
  bool has_nan = false;
};

// `total` must have grown from their ZeroAddend. A value out of range is an
// error, and so are masks that have not cancelled.
absl::StatusOr<PooledState> DecodeTotal(AdditiveForm form, const Tensors& like,
                                        RingVector total);

}  // namespace insitu

#endif  // SERVER_AGGREGATION_ADDENDS_H_
