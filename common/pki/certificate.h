// What a certificate says, whether or not anyone vouches for it.
#ifndef COMMON_PKI_CERTIFICATE_H_
#define COMMON_PKI_CERTIFICATE_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/pki/pem.h"
#include "common/pki/principal.h"

namespace insitu::pki {

absl::StatusOr<Role> ParseRole(std::string_view name);
// "site `north`"
std::string PrincipalText(const Principal& principal);
// "analyst or admin"
std::string RolesText(const std::vector<Role>& roles);

// As for a site: 1 to 128 bytes of UTF-8, without control characters.
absl::Status CheckName(std::string_view name);
// Without brackets.
bool IsIpAddress(std::string_view host);
// ASCII labels, and no wildcard.
bool IsHostName(std::string_view host);

// Needs exactly one CN, and exactly one OU that is a role.
absl::StatusOr<Principal> PrincipalOf(const X509_NAME* subject);
// The host names and IP addresses among `names`, which may be null.
std::vector<std::string> HostsOf(const GENERAL_NAMES* names);

struct CertificateInfo {
  static absl::StatusOr<CertificateInfo> Of(X509& certificate);
  // Of a chain's first certificate.
  static absl::StatusOr<CertificateInfo> Of(std::string_view pem);

  Principal principal;
  std::vector<std::string> hosts;
  std::string serial;  // In hexadecimal, as the openssl program prints it.
  absl::Time expires;
  bool may_serve = false;
  bool may_dial = false;
};

// Whether a chain's first certificate covers `host`, given without brackets.
// `localhost` and 127.0.0.1 stand for each other. The CN never counts.
absl::Status CheckCoversHost(std::string_view pem, std::string_view host);

}  // namespace insitu::pki

#endif  // COMMON_PKI_CERTIFICATE_H_
