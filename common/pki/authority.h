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

struct WrittenRequest {
  bool has_new_key = false;
  // Of the hosts in the folder's certificate, or else in its last request.
  std::vector<std::string> kept_hosts;
  std::vector<std::string> dropped_hosts;
};

// Writes request.pem, for the folder's key, which it makes if there is none. An
// applicant without hosts keeps those that the folder had.
absl::StatusOr<WrittenRequest> WriteRequest(const std::filesystem::path& folder,
                                            Applicant applicant);

struct SignOptions {
  std::filesystem::path authority;
  std::filesystem::path request;
  // What the signer expects the request to say.
  Role role = Role::kAnalyst;
  std::optional<std::string> name;
  absl::Duration lifetime;
  // Gets cert.pem, ca.pem and crl.pem.
  std::filesystem::path out;
  bool allow_shared_name = false;
};

struct SignedRequest {
  CertificateInfo certificate;
  // Live certificates of the same name, for other keys.
  std::vector<CertificateInfo> namesakes;
};

// Refuses a key that has had a certificate revoked, and a name that is live
// under another role if either role is a person's.
absl::StatusOr<SignedRequest> SignRequest(const SignOptions& options);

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
