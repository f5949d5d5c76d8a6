// The CAs that a party trusts, and what they have revoked.
#ifndef COMMON_PKI_TRUST_H_
#define COMMON_PKI_TRUST_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/pki/pem.h"
#include "common/pki/principal.h"

namespace insitu::pki {

struct Verdict {
  enum class Fault : uint8_t {
    kNone,
    kUnknownAuthority,
    kExpired,
    kNotYetValid,
    kRevoked,
    kUnfit,
  };

  bool ok() const { return fault == Fault::kNone; }

  Fault fault = Fault::kUnfit;
  std::string problem;  // "the certificate of site `north` has been revoked"
  Principal principal;
  // While the whole chain is valid.
  absl::Time from = absl::InfinitePast();
  absl::Time until = absl::InfiniteFuture();
};

// Not thread-safe.
class Trust {
 public:
  // Replaces the CAs. On failure nothing changes.
  absl::Status SetAuthorities(std::string_view pem, std::string_view source);

  // A list in use gives way only to a newer one from the same CA, so an old,
  // forged or missing file takes no revocation back. `intermediates` are
  // possible signers beside the CAs. A list that claims one of these signers
  // and fails its check is an error, but the other lists are still added.
  absl::Status AddRevocations(std::string_view pem, std::string_view source,
                              const Certificates& intermediates,
                              std::vector<std::string>& warnings);

  // `chain` starts with the certificate in question.
  Verdict Check(const Certificates& chain, absl::Time now) const;

  std::string AuthoritiesPem() const { return ToPem(authorities_); }
  std::string RevocationsPem() const;

 private:
  struct List {
    RevocationList list;
    Key signer;  // Null if only a peer's chain could show who signed it.
  };

  // False if a list in use is newer.
  bool Add(List added);
  bool IsRevoked(X509& certificate, const X509& issuer) const;

  Certificates authorities_;
  std::vector<List> lists_;
};

}  // namespace insitu::pki

#endif  // COMMON_PKI_TRUST_H_
