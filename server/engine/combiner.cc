#include "server/engine/combiner.h"

namespace insitu {

absl::Status MalformedStateError() {
  return absl::InternalError("a partial result is malformed");
}

absl::Status FixedCombiner::Merge(absl::Span<const Tensor> state) {
  if (state.size() != state_.size()) return MalformedStateError();
  for (size_t i = 0; i < state.size(); ++i) {
    if (state[i].dtype() != state_[i].dtype() ||
        state[i].shape() != state_[i].shape() || !state[i].IsContiguous()) {
      return MalformedStateError();
    }
  }
  MergeChecked(state);
  return absl::OkStatus();
}

}  // namespace insitu
