#include "server/engine/site_combiner.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "common/base/errors.h"

namespace insitu {

absl::Status SiteCombiner::Accumulate(absl::Span<const Tensor> inputs) {
  if (inputs[0].dim(0) > 0) blocks_.emplace_back(inputs.begin(), inputs.end());
  return absl::OkStatus();
}

void SiteCombiner::TakeRowsOf(SiteCombiner& later) {
  std::ranges::move(later.blocks_, std::back_inserter(blocks_));
  later.blocks_.clear();
}

absl::Status SiteCombiner::Close(const StopToken* stop) {
  if (blocks_.empty()) return absl::OkStatus();
  Tensors inputs(blocks_[0].size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    std::vector<Tensor> parts;
    parts.reserve(blocks_.size());
    for (Tensors& block : blocks_) parts.push_back(std::move(block[i]));
    ASSIGN_OR_RETURN(inputs[i], parts.size() == 1 ? parts[0].Contiguous()
                                                  : Concatenate(parts, 0));
  }
  blocks_.clear();
  return ReduceSite(inputs, stop);
}

absl::Status SiteCombiner::CheckClosed() const {
  if (blocks_.empty()) return absl::OkStatus();
  return absl::InternalError("a reduction of a whole site was given a part");
}

absl::StatusOr<Tensors> SiteCombiner::TakeState() {
  RETURN_IF_ERROR(CheckClosed());
  return TakeClosedState();
}

absl::StatusOr<Tensors> SiteCombiner::Finalize() {
  RETURN_IF_ERROR(CheckClosed());
  return FinalizeClosed();
}

}  // namespace insitu
