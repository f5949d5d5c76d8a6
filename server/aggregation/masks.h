// Pairwise masks: X25519, then HKDF-SHA256, then AES-256-CTR.
#ifndef SERVER_AGGREGATION_MASKS_H_
#define SERVER_AGGREGATION_MASKS_H_

#include <openssl/types.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "server/aggregation/ring.h"

namespace insitu {

inline constexpr size_t kNonceBytes = 16;

// From OpenSSL's generator for secrets.
absl::Status FillRandomly(absl::Span<uint64_t> words);
absl::StatusOr<std::string> NewNonce();

// An X25519 key that exists only in memory. Thread-safe.
class AgreementKey {
 public:
  static absl::StatusOr<AgreementKey> Generate();

  const std::string& public_key() const { return public_key_; }
  // What the peer gets for our public key, too. Refuses a weak one.
  absl::StatusOr<std::string> SecretWith(std::string_view peer_key) const;

 private:
  AgreementKey() = default;

  std::shared_ptr<EVP_PKEY> key_;
  std::string public_key_;
};

// Adds or subtracts the mask that a pair's secret gives for this nonce and
// binding. The three must never come together again for other values.
absl::Status ApplyMask(std::string_view secret, std::string_view nonce,
                       std::string_view binding, RingVector::Sign sign,
                       RingVector& vector);

}  // namespace insitu

#endif  // SERVER_AGGREGATION_MASKS_H_
