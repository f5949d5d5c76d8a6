#include "common/pki/certificate.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/base/errors.h"
#include "openssl/err.h"
#include "utf8_validity.h"

namespace insitu::pki {
namespace {

constexpr size_t kMaxNameBytes = 128;
constexpr size_t kMaxHostBytes = 253;
constexpr size_t kMaxLabelBytes = 63;

std::string_view BytesOf(const ASN1_STRING* text) {
  return {reinterpret_cast<const char*>(ASN1_STRING_get0_data(text)),
          static_cast<size_t>(ASN1_STRING_length(text))};
}

// One that is not text is given as empty.
std::vector<std::string> FieldsOf(const X509_NAME* subject, int field) {
  std::vector<std::string> values;
  for (int i = X509_NAME_get_index_by_NID(subject, field, -1); i >= 0;
       i = X509_NAME_get_index_by_NID(subject, field, i)) {
    unsigned char* text = nullptr;
    const int size = ASN1_STRING_to_UTF8(
        &text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, i)));
    values.emplace_back(text, text + std::max(size, 0));
    OPENSSL_free(text);
  }
  ERR_clear_error();
  return values;
}

std::vector<std::string> HostsOfCertificate(const X509& certificate) {
  const Owned<GENERAL_NAMES, GENERAL_NAMES_free> names(
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(
          &certificate, NID_subject_alt_name, nullptr, nullptr)));
  ERR_clear_error();
  return HostsOf(names.get());
}

bool Covers(X509& certificate, const std::string& host) {
  if (IsIpAddress(host)) {
    return X509_check_ip_asc(&certificate, host.c_str(), 0) == 1;
  }
  return X509_check_host(&certificate, host.data(), host.size(),
                         X509_CHECK_FLAG_NEVER_CHECK_SUBJECT |
                             X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS,
                         nullptr) == 1;
}

}  // namespace

absl::StatusOr<Role> ParseRole(std::string_view name) {
  const auto* const found = std::ranges::find(kRoleNames, name);
  if (found == kRoleNames.end()) {
    return PlanError(
        "`", absl::CHexEscape(name),
        "` is not a role; these are: ", absl::StrJoin(kRoleNames, ", "));
  }
  return static_cast<Role>(found - kRoleNames.begin());
}

std::string PrincipalText(const Principal& principal) {
  return absl::StrCat(RoleName(principal.role), " `", principal.name, "`");
}

std::string RolesText(const std::vector<Role>& roles) {
  return absl::StrJoin(roles, " or ", [](std::string* out, Role role) {
    out->append(RoleName(role));
  });
}

absl::Status CheckName(std::string_view name) {
  if (name.empty() || name.size() > kMaxNameBytes ||
      std::ranges::any_of(name, absl::ascii_iscntrl) ||
      !utf8_range::IsStructurallyValid(name)) {
    return PlanError("a name must be 1 to ", kMaxNameBytes,
                     " bytes of UTF-8, without control characters");
  }
  return absl::OkStatus();
}

bool IsIpAddress(std::string_view host) {
  const std::string text(host);
  in6_addr bytes;
  return !absl::StrContains(host, '\0') &&
         (inet_pton(AF_INET, text.c_str(), &bytes) == 1 ||
          inet_pton(AF_INET6, text.c_str(), &bytes) == 1);
}

bool IsHostName(std::string_view host) {
  const std::vector<std::string_view> labels = absl::StrSplit(host, '.');
  const auto is_label = [](std::string_view label) {
    return !label.empty() && label.size() <= kMaxLabelBytes &&
           std::ranges::all_of(label, [](char c) {
             return absl::ascii_isalnum(c) || c == '-' || c == '_';
           });
  };
  // A resolver would read "127.1" as an address.
  return host.size() <= kMaxHostBytes &&
         std::ranges::all_of(labels, is_label) &&
         !std::ranges::all_of(labels.back(), absl::ascii_isdigit);
}

absl::StatusOr<Principal> PrincipalOf(const X509_NAME* subject) {
  const std::vector<std::string> names = FieldsOf(subject, NID_commonName);
  const std::string start =
      absl::StrCat("the subject `", NameText(subject), "`");
  if (names.size() != 1) {
    return PlanError(start, " must have exactly one CN, which is the name");
  }
  RETURN_IF_ERROR(WithPrefix(CheckName(names[0]), start + " has a bad CN"));
  std::vector<Role> roles;
  for (const std::string& unit :
       FieldsOf(subject, NID_organizationalUnitName)) {
    const absl::StatusOr<Role> role = ParseRole(unit);
    if (role.ok()) roles.push_back(*role);
  }
  if (roles.size() != 1) {
    return PlanError(start, " must have exactly one OU that is a role: ",
                     absl::StrJoin(kRoleNames, ", "));
  }
  return Principal{names[0], roles[0]};
}

std::vector<std::string> HostsOf(const GENERAL_NAMES* names) {
  std::vector<std::string> hosts;
  for (int i = 0; i < sk_GENERAL_NAME_num(names); ++i) {
    const GENERAL_NAME* name = sk_GENERAL_NAME_value(names, i);
    if (name->type == GEN_DNS) {
      hosts.push_back(absl::CHexEscape(BytesOf(name->d.dNSName)));
    } else if (name->type == GEN_IPADD) {
      const std::string_view bytes = BytesOf(name->d.iPAddress);
      const bool is_v4 = bytes.size() == sizeof(in_addr);
      if (!is_v4 && bytes.size() != sizeof(in6_addr)) continue;
      std::array<char, INET6_ADDRSTRLEN> text;
      hosts.emplace_back(inet_ntop(is_v4 ? AF_INET : AF_INET6, bytes.data(),
                                   text.data(), text.size()));
    }
  }
  return hosts;
}

absl::StatusOr<CertificateInfo> CertificateInfo::Of(X509& certificate) {
  ASSIGN_OR_RETURN(Principal principal,
                   PrincipalOf(X509_get_subject_name(&certificate)));
  return CertificateInfo{
      .principal = std::move(principal),
      .hosts = HostsOfCertificate(certificate),
      .serial = absl::AsciiStrToUpper(absl::BytesToHexString(
          BytesOf(X509_get0_serialNumber(&certificate)))),
      .expires = ToTime(X509_get0_notAfter(&certificate)),
      .may_serve =
          X509_check_purpose(&certificate, X509_PURPOSE_SSL_SERVER, 0) == 1,
      .may_dial =
          X509_check_purpose(&certificate, X509_PURPOSE_SSL_CLIENT, 0) == 1};
}

absl::StatusOr<CertificateInfo> CertificateInfo::Of(std::string_view pem) {
  ASSIGN_OR_RETURN(const Certificates chain,
                   ParseCertificates(pem, "the certificate"));
  return Of(*chain[0]);
}

absl::Status CheckCoversHost(std::string_view pem, std::string_view host) {
  ASSIGN_OR_RETURN(const Certificates chain,
                   ParseCertificates(pem, "the certificate"));
  X509& leaf = *chain[0];
  const bool is_local = host == "localhost" || host == "127.0.0.1";
  if (is_local ? Covers(leaf, "localhost") || Covers(leaf, "127.0.0.1")
               : Covers(leaf, std::string(host))) {
    return absl::OkStatus();
  }
  const std::vector<std::string> hosts = HostsOfCertificate(leaf);
  return absl::UnauthenticatedError(absl::StrCat(
      "the certificate is not for the host `", host, "`; it names ",
      hosts.empty() ? "no host" : absl::StrJoin(hosts, ", ")));
}

}  // namespace insitu::pki
