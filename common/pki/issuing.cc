#include "common/pki/issuing.h"

#include <algorithm>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "common/base/errors.h"
#include "common/pki/certificate.h"
#include "openssl/err.h"

namespace insitu::pki {
namespace {

// For peers whose clocks are behind.
constexpr absl::Duration kBackdating = absl::Hours(1);
constexpr int kSerialBits = 127;
constexpr int kMinSecurityBits = 112;
constexpr size_t kMaxHosts = 100;

using Extension = Owned<X509_EXTENSION, X509_EXTENSION_free>;
using Extensions = std::vector<std::pair<int, std::string>>;
using Integer = Owned<ASN1_INTEGER, ASN1_INTEGER_free>;
using Number = Owned<BIGNUM, BN_free>;

absl::Status CannotMake(std::string_view what) {
  return absl::InternalError(
      absl::StrCat("cannot make ", what, ": ", TakeOpenSslError()));
}

Owned<ASN1_TIME, ASN1_TIME_free> Asn1Time(absl::Time time) {
  return Owned<ASN1_TIME, ASN1_TIME_free>(
      ASN1_TIME_set(nullptr, absl::ToTimeT(time)));
}

// Naming the string's type lifts OpenSSL's limit of 64 characters. A site's
// name may be longer, and TLS libraries read such a CN.
bool AddField(X509_NAME* subject, int field, std::string_view text) {
  return X509_NAME_add_entry_by_NID(
             subject, field, V_ASN1_UTF8STRING,
             reinterpret_cast<const unsigned char*>(text.data()),
             static_cast<int>(text.size()), -1, 0) == 1;
}

bool SetSubject(X509_NAME* subject, const Principal& principal) {
  return AddField(subject, NID_organizationalUnitName,
                  RoleName(principal.role)) &&
         AddField(subject, NID_commonName, principal.name);
}

// In OpenSSL's notation, which CheckApplicant keeps hosts from breaking out of.
std::string AlternativeNames(const std::vector<std::string>& hosts) {
  return absl::StrJoin(hosts, ",", [](std::string* out, const auto& host) {
    absl::StrAppend(out, IsIpAddress(host) ? "IP:" : "DNS:", host);
  });
}

// Fills in all but the subject, and signs.
bool Complete(X509* certificate, EVP_PKEY& public_key, absl::Time expires,
              const Extensions& extensions, const Signer& signer) {
  X509* issuer = signer.certificate.get();
  const Number serial(BN_new());
  const bool filled =
      BN_rand(serial.get(), kSerialBits, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
      BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(certificate)) &&
      X509_set_version(certificate, X509_VERSION_3) &&
      X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) &&
      X509_set1_notBefore(certificate,
                          Asn1Time(absl::Now() - kBackdating).get()) &&
      X509_set1_notAfter(certificate, Asn1Time(expires).get()) &&
      X509_set_pubkey(certificate, &public_key);
  if (!filled) return false;
  X509V3_CTX context = {};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  for (const auto& [kind, value] : extensions) {
    const Extension extension(
        X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str()));
    if (!extension || !X509_add_ext(certificate, extension.get(), -1)) {
      return false;
    }
  }
  return X509_sign(certificate, signer.key.get(), EVP_sha256()) > 0;
}

bool AddRevoked(X509_CRL* list, const std::string& serial, absl::Time time) {
  BIGNUM* parsed = nullptr;
  const size_t digits = BN_hex2bn(&parsed, serial.c_str());
  const Number number(parsed);
  if (digits == 0 || digits != serial.size()) return false;
  const Integer integer(BN_to_ASN1_INTEGER(number.get(), nullptr));
  Owned<X509_REVOKED, X509_REVOKED_free> entry(X509_REVOKED_new());
  return X509_REVOKED_set_serialNumber(entry.get(), integer.get()) &&
         X509_REVOKED_set_revocationDate(entry.get(), Asn1Time(time).get()) &&
         X509_CRL_add0_revoked(list, entry.release());
}

}  // namespace

absl::Status CheckApplicant(const Applicant& applicant) {
  RETURN_IF_ERROR(CheckName(applicant.principal.name));
  if (applicant.hosts.size() > kMaxHosts) {
    return PlanError("a certificate names ", kMaxHosts, " hosts at most");
  }
  for (const std::string& host : applicant.hosts) {
    if (IsIpAddress(host) || IsHostName(host)) continue;
    return PlanError("`", absl::CHexEscape(host),
                     "` is not a host name or an IP address. Give it in ASCII, "
                     "without a port, brackets or a wildcard");
  }
  return absl::OkStatus();
}

absl::StatusOr<Key> NewKey() {
  Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  if (key == nullptr) return CannotMake("a key");
  return key;
}

absl::StatusOr<Request> NewRequest(const Applicant& applicant, EVP_PKEY& key) {
  RETURN_IF_ERROR(CheckApplicant(applicant));
  Request request(X509_REQ_new());
  bool made = SetSubject(X509_REQ_get_subject_name(request.get()),
                         applicant.principal) &&
              X509_REQ_set_pubkey(request.get(), &key);
  if (made && !applicant.hosts.empty()) {
    const Extension hosts(
        X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name,
                            AlternativeNames(applicant.hosts).c_str()));
    STACK_OF(X509_EXTENSION)* extensions = nullptr;
    made = hosts && X509v3_add_ext(&extensions, hosts.get(), -1) &&
           X509_REQ_add_extensions(request.get(), extensions);
    sk_X509_EXTENSION_pop_free(extensions, X509_EXTENSION_free);
  }
  // Without a digest, OpenSSL picks the one that suits the key.
  if (!made || X509_REQ_sign(request.get(), &key, nullptr) <= 0) {
    return CannotMake("a request");
  }
  return request;
}

absl::StatusOr<Applicant> ReadRequest(X509_REQ& request) {
  EVP_PKEY* key = X509_REQ_get0_pubkey(&request);
  if (key == nullptr || X509_REQ_verify(&request, key) != 1) {
    ERR_clear_error();
    return PlanError("the request's signature is wrong; it has been changed");
  }
  if (EVP_PKEY_get_security_bits(key) < kMinSecurityBits) {
    return PlanError("the request's key is too weak; RSA needs 2048 bits");
  }
  Applicant applicant;
  ASSIGN_OR_RETURN(applicant.principal,
                   PrincipalOf(X509_REQ_get_subject_name(&request)));
  STACK_OF(X509_EXTENSION)* extensions = X509_REQ_get_extensions(&request);
  const Owned<GENERAL_NAMES, GENERAL_NAMES_free> names(
      static_cast<GENERAL_NAMES*>(
          X509V3_get_d2i(extensions, NID_subject_alt_name, nullptr, nullptr)));
  sk_X509_EXTENSION_pop_free(extensions, X509_EXTENSION_free);
  ERR_clear_error();
  applicant.hosts = HostsOf(names.get());
  RETURN_IF_ERROR(CheckApplicant(applicant));
  return applicant;
}

absl::StatusOr<Signer> NewAuthority(std::string_view name,
                                    absl::Duration lifetime) {
  RETURN_IF_ERROR(CheckName(name));
  Signer signer = {.certificate = Certificate(X509_new())};
  ASSIGN_OR_RETURN(signer.key, NewKey());
  X509* own = signer.certificate.get();
  if (!AddField(X509_get_subject_name(own), NID_commonName, name) ||
      !Complete(own, *signer.key, absl::Now() + lifetime,
                {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                 {NID_key_usage, "critical,keyCertSign,cRLSign"},
                 {NID_subject_key_identifier, "hash"}},
                signer)) {
    return CannotMake("the CA's certificate");
  }
  return signer;
}

absl::StatusOr<Certificate> NewCertificate(const Applicant& applicant,
                                           EVP_PKEY& public_key,
                                           absl::Duration lifetime,
                                           const Signer& signer) {
  RETURN_IF_ERROR(CheckApplicant(applicant));
  const absl::Time last = ToTime(X509_get0_notAfter(signer.certificate.get()));
  if (last <= absl::Now()) {
    return PlanError("the CA expired on ", TimeText(last));
  }
  const Role role = applicant.principal.role;
  const bool serves = role != Role::kAnalyst && role != Role::kAdmin;
  const Extensions extensions = {
      {NID_basic_constraints, "critical,CA:FALSE"},
      {NID_key_usage, "critical,digitalSignature"},
      {NID_ext_key_usage, serves ? "serverAuth,clientAuth" : "clientAuth"},
      {NID_subject_key_identifier, "hash"},
      {NID_authority_key_identifier, "keyid"},
      // With no other name at all, gRPC's clients take the CN for a host.
      {NID_subject_alt_name,
       serves && !applicant.hosts.empty()
           ? AlternativeNames(applicant.hosts)
           : absl::StrCat("URI:urn:insitu:", RoleName(role))}};
  Certificate certificate(X509_new());
  if (!SetSubject(X509_get_subject_name(certificate.get()),
                  applicant.principal) ||
      !Complete(certificate.get(), public_key,
                std::min(absl::Now() + lifetime, last), extensions, signer)) {
    return CannotMake("a certificate");
  }
  return certificate;
}

absl::StatusOr<RevocationList> NewRevocationList(
    const std::map<std::string, absl::Time>& revoked, int64_t number,
    const Signer& signer) {
  X509* issuer = signer.certificate.get();
  RevocationList list(X509_CRL_new());
  X509V3_CTX context = {};
  X509V3_set_ctx(&context, issuer, nullptr, nullptr, list.get(), 0);
  const Extension key_id(X509V3_EXT_conf_nid(
      nullptr, &context, NID_authority_key_identifier, "keyid"));
  const Integer integer(ASN1_INTEGER_new());
  bool made =
      key_id && X509_CRL_set_version(list.get(), X509_CRL_VERSION_2) &&
      X509_CRL_set_issuer_name(list.get(), X509_get_subject_name(issuer)) &&
      X509_CRL_set1_lastUpdate(list.get(),
                               Asn1Time(absl::Now() - kBackdating).get()) &&
      X509_CRL_set1_nextUpdate(list.get(), X509_get0_notAfter(issuer)) &&
      X509_CRL_add_ext(list.get(), key_id.get(), -1) &&
      ASN1_INTEGER_set_int64(integer.get(), number) &&
      X509_CRL_add1_ext_i2d(list.get(), NID_crl_number, integer.get(), 0, 0);
  for (const auto& [serial, time] : revoked) {
    made = made && AddRevoked(list.get(), serial, time);
  }
  if (!made || !X509_CRL_sort(list.get()) ||
      X509_CRL_sign(list.get(), signer.key.get(), EVP_sha256()) <= 0) {
    return CannotMake("a revocation list");
  }
  return list;
}

}  // namespace insitu::pki
