#include "server/worker/aggregator.h"

namespace insitu {

class KeyRing {};

Aggregator::Aggregator(std::string site, std::shared_ptr<Identity>)
    : site_(std::move(site)) {}
Aggregator::~Aggregator() = default;

std::optional<v1::KeyShare> Aggregator::Announce() { return std::nullopt; }
bool Aggregator::HasUnannouncedShare() { return false; }

absl::Status Aggregator::Mask(const v1::RunStage&, absl::Span<const Tensor>,
                              std::vector<Release>&) {
  return absl::OkStatus();
}

}  // namespace insitu
