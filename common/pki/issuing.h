// Makes keys, requests, certificates and revocation lists, in memory.
#ifndef COMMON_PKI_ISSUING_H_
#define COMMON_PKI_ISSUING_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/pki/pem.h"
#include "common/pki/principal.h"

namespace insitu::pki {

// All that a request may ask for.
struct Applicant {
  Principal principal;
  std::vector<std::string> hosts;
};

struct Signer {
  Key key;
  Certificate certificate;
};

absl::Status CheckApplicant(const Applicant& applicant);

// ECDSA on P-256, which every TLS library takes.
absl::StatusOr<Key> NewKey();
absl::StatusOr<Request> NewRequest(const Applicant& applicant, EVP_PKEY& key);
// Checks the request's signature and the strength of its key.
absl::StatusOr<Applicant> ReadRequest(X509_REQ& request);

absl::StatusOr<Signer> NewAuthority(std::string_view name,
                                    absl::Duration lifetime);
// It ends with the CA at the latest. Only a daemon's may serve, or name hosts.
absl::StatusOr<Certificate> NewCertificate(const Applicant& applicant,
                                           EVP_PKEY& public_key,
                                           absl::Duration lifetime,
                                           const Signer& signer);
// `revoked` has the times by hexadecimal serial number. The list is not due to
// be replaced before the CA ends.
absl::StatusOr<RevocationList> NewRevocationList(
    const std::map<std::string, absl::Time>& revoked, int64_t number,
    const Signer& signer);

}  // namespace insitu::pki

#endif  // COMMON_PKI_ISSUING_H_
