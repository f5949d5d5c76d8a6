#ifndef SERVER_WORKER_AGGREGATOR_H_
#define SERVER_WORKER_AGGREGATOR_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "common/pki/identity.h"
#include "insitu/v1/link.pb.h"
#include "server/worker/release_gate.h"

namespace insitu {

class KeyRing;

// The refusal of a release that no masks can hide.
absl::Status CheckIsSum(const Release& release);
// The refusal of a secure run with too few sites, or too many.
absl::Status CheckSiteCounts(const v1::SecureRun& run);

// The site's part in secure aggregation. Thread-safe.
class Aggregator {
 public:
  // Without an identity, it refuses to mask.
  Aggregator(std::string site, std::shared_ptr<Identity> identity);
  ~Aggregator();

  // The key share to register.
  std::optional<v1::KeyShare> Announce();
  bool HasUnannouncedShare();

  // Those of Mask's refusals that are certain before any row is read. It looks
  // at no release's tensors.
  absl::Status CheckCanMask(const v1::RunStage& request,
                            absl::Span<const Release> releases) const;

  // Replaces each release that the request's `secure_run` lists by its masked
  // addend, bound to how it was computed, from which inputs, and with which
  // sites. ABORTED if the coordinator must first have a newer key share.
  absl::Status Mask(const v1::RunStage& request,
                    absl::Span<const Tensor> inputs,
                    std::vector<Release>& releases);

 private:
  const std::string site_;
  const std::unique_ptr<KeyRing> keys_;  // Null without an identity.
};

}  // namespace insitu

#endif  // SERVER_WORKER_AGGREGATOR_H_
