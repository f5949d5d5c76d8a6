// A consortium's CA, kept in a folder, and the requests that it signs.
// Processes that work on one folder take turns.
#ifndef COMMON_PKI_AUTHORITY_H_
#define COMMON_PKI_AUTHORITY_H_

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/pki/certificate.h"
#include "common/pki/issuing.h"

namespace insitu::pki {

// Refuses a folder that has a CA already. Returns when the new one expires.
absl::StatusOr<absl::Time> InitAuthority(const std::filesystem::path& folder,
                                         std::string_view name,
                                         absl::Duration lifetime);

// Writes request.pem, for the folder's key. Returns whether it had to make one.
absl::StatusOr<bool> WriteRequest(const std::filesystem::path& folder,
                                  const Applicant& applicant);

struct SignOptions {
  std::filesystem::path authority;
  std::filesystem::path request;
  // What the signer expects the request to say.
  Role role = Role::kAnalyst;
  std::optional<std::string> name;
  absl::Duration lifetime;
  // Gets cert.pem, ca.pem and crl.pem.
  std::filesystem::path out;
};

// Refuses a key that has had a certificate revoked.
absl::StatusOr<CertificateInfo> SignRequest(const SignOptions& options);

struct Revocation {
  std::vector<CertificateInfo> revoked;
  // Certificates of the same name that are still valid.
  std::vector<CertificateInfo> remaining;
};

// Both write the folder's crl.pem anew, also if nothing new is revoked.
absl::StatusOr<Revocation> RevokeCertificate(
    const std::filesystem::path& authority, const std::filesystem::path& file);
absl::StatusOr<Revocation> RevokeName(const std::filesystem::path& authority,
                                      std::string_view name);

}  // namespace insitu::pki

#endif  // COMMON_PKI_AUTHORITY_H_
