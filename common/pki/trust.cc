#include "common/pki/trust.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "common/base/errors.h"
#include "common/pki/certificate.h"
#include "openssl/err.h"

namespace insitu::pki {
namespace {

using Fault = Verdict::Fault;

// 112 bits, as TLS demands: RSA from 2048 bits, and no SHA-1.
constexpr int kSecurityLevel = 2;
// Of the lists whose signer is unknown, the oldest gives way beyond this.
constexpr int64_t kMaxUnplacedLists = 64;

bool HasIssuer(const X509_CRL& list, const X509& ca) {
  return X509_NAME_cmp(X509_CRL_get_issuer(&list),
                       X509_get_subject_name(&ca)) == 0;
}

bool IsSignedBy(X509_CRL& list, const X509& ca) {
  return HasIssuer(list, ca) &&
         X509_CRL_verify(&list, X509_get0_pubkey(&ca)) == 1;
}

Key SignerAmong(X509_CRL& list, const Certificates& candidates) {
  for (const Certificate& each : candidates) {
    if (IsSignedBy(list, *each)) return Key(X509_get_pubkey(each.get()));
  }
  return nullptr;
}

// By name or by key identifier, since damage may have hit either.
bool ClaimsOneOf(const X509_CRL& list, const Certificates& candidates) {
  const Owned<AUTHORITY_KEYID, AUTHORITY_KEYID_free> claimed(
      static_cast<AUTHORITY_KEYID*>(X509_CRL_get_ext_d2i(
          &list, NID_authority_key_identifier, nullptr, nullptr)));
  return std::ranges::any_of(candidates, [&](const Certificate& each) {
    const ASN1_OCTET_STRING* id = X509_get0_subject_key_id(each.get());
    return HasIssuer(list, *each) ||
           (claimed != nullptr && claimed->keyid != nullptr && id != nullptr &&
            ASN1_OCTET_STRING_cmp(claimed->keyid, id) == 0);
  });
}

const ASN1_OCTET_STRING* ExtensionOf(const X509_CRL& list, int extension) {
  const int index = X509_CRL_get_ext_by_NID(&list, extension, -1);
  return index < 0 ? nullptr
                   : X509_EXTENSION_get_data(X509_CRL_get_ext(&list, index));
}

// A CA may split its revocations over several lists, or add deltas to one.
bool HaveSameScope(const X509_CRL& a, const X509_CRL& b) {
  const auto* part_a = ExtensionOf(a, NID_issuing_distribution_point);
  const auto* part_b = ExtensionOf(b, NID_issuing_distribution_point);
  return X509_CRL_cmp(&a, &b) == 0 &&
         (ExtensionOf(a, NID_delta_crl) == nullptr) ==
             (ExtensionOf(b, NID_delta_crl) == nullptr) &&
         (part_a == nullptr || part_b == nullptr
              ? part_a == part_b
              : ASN1_OCTET_STRING_cmp(part_a, part_b) == 0);
}

bool IsNewer(const X509_CRL& a, const X509_CRL& b) {
  const auto number = [](const X509_CRL& list) {
    return Owned<ASN1_INTEGER, ASN1_INTEGER_free>(static_cast<ASN1_INTEGER*>(
        X509_CRL_get_ext_d2i(&list, NID_crl_number, nullptr, nullptr)));
  };
  const auto number_a = number(a);
  const auto number_b = number(b);
  if (number_a != nullptr && number_b != nullptr) {
    return ASN1_INTEGER_cmp(number_a.get(), number_b.get()) > 0;
  }
  return ToTime(X509_CRL_get0_lastUpdate(&a)) >
         ToTime(X509_CRL_get0_lastUpdate(&b));
}

std::string CertificateText(const X509& certificate) {
  const X509_NAME* subject = X509_get_subject_name(&certificate);
  const absl::StatusOr<Principal> principal = PrincipalOf(subject);
  return "the certificate of " + (principal.ok()
                                      ? PrincipalText(*principal)
                                      : "`" + NameText(subject) + "`");
}

Verdict Refusal(int error, const X509& culprit, absl::Time now) {
  const std::string start = CertificateText(culprit);
  switch (error) {
    case X509_V_ERR_CERT_HAS_EXPIRED:
      return {Fault::kExpired,
              absl::StrCat(start, " expired on ",
                           TimeText(ToTime(X509_get0_notAfter(&culprit))))};
    case X509_V_ERR_CERT_NOT_YET_VALID:
      return {Fault::kNotYetValid,
              absl::StrCat(start, " is not valid until ",
                           TimeText(ToTime(X509_get0_notBefore(&culprit))),
                           ", and the clock says ", TimeText(now))};
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_CERT_SIGNATURE_FAILURE:
      return {
          Fault::kUnknownAuthority,
          absl::StrCat(start, " was signed by a CA that is not in ca.pem (`",
                       NameText(X509_get_issuer_name(&culprit)), "`)")};
    default:
      return {Fault::kUnfit,
              absl::StrCat(start, " is not acceptable: ",
                           X509_verify_cert_error_string(error))};
  }
}

}  // namespace

absl::Status Trust::SetAuthorities(std::string_view pem,
                                   std::string_view source) {
  ASSIGN_OR_RETURN(authorities_, ParseCertificates(pem, source));
  return absl::OkStatus();
}

absl::Status Trust::AddRevocations(std::string_view pem,
                                   std::string_view source,
                                   const Certificates& intermediates,
                                   std::vector<std::string>& warnings) {
  ASSIGN_OR_RETURN(std::vector<RevocationList> lists,
                   ParseRevocationLists(pem, source));
  for (size_t i = 0; i < authorities_.size(); ++i) {
    const X509& ca = *authorities_[i];
    const auto is_its_own = [&](const RevocationList& list) {
      return IsSignedBy(*list, ca);
    };
    if (std::ranges::any_of(lists, is_its_own)) continue;
    warnings.push_back(absl::StrCat(
        source, " lacks a list from CA ", i + 1, " of ca.pem (`",
        NameText(X509_get_subject_name(&ca)),
        "`), so whom that CA has revoked is accepted after a start. Append "
        "its crl.pem"));
  }
  absl::Status status;
  for (RevocationList& list : lists) {
    const std::string start =
        absl::StrCat(source, ": the revocation list of `",
                     NameText(X509_CRL_get_issuer(list.get())), "` ");
    const absl::Time due = ToTime(X509_CRL_get0_nextUpdate(list.get()));
    Key signer = SignerAmong(*list, authorities_);
    if (signer == nullptr) signer = SignerAmong(*list, intermediates);
    const bool is_placed = signer != nullptr;
    if (!is_placed && (ClaimsOneOf(*list, authorities_) ||
                       ClaimsOneOf(*list, intermediates))) {
      status.Update(PlanError(
          start,
          "is damaged, or is from another CA of that name: its signature is "
          "wrong. Copy it again, or remove it if its CA has left ca.pem"));
    } else if (!Add({std::move(list), std::move(signer)})) {
      warnings.push_back(start +
                         "is older than the one in use, and is ignored");
    } else if (!is_placed) {
      warnings.push_back(start +
                         "was not signed by a CA in ca.pem or cert.pem, and "
                         "is ignored for their certificates");
    } else if (due < absl::Now()) {
      warnings.push_back(absl::StrCat(start, "was due to be replaced on ",
                                      TimeText(due),
                                      ". Its revocations still count"));
    }
  }
  ERR_clear_error();
  return status;
}

bool Trust::Add(List added) {
  const auto is_rival = [&](const List& held) {
    return added.signer != nullptr && held.signer != nullptr &&
           EVP_PKEY_eq(added.signer.get(), held.signer.get()) == 1 &&
           HaveSameScope(*added.list, *held.list);
  };
  for (const List& held : lists_) {
    if (is_rival(held) && IsNewer(*held.list, *added.list)) return false;
  }
  std::erase_if(lists_, [&](const List& held) {
    return X509_CRL_match(added.list.get(), held.list.get()) == 0 ||
           (is_rival(held) && IsNewer(*added.list, *held.list));
  });
  lists_.push_back(std::move(added));
  const auto is_unplaced = [](const List& held) { return !held.signer; };
  if (std::ranges::count_if(lists_, is_unplaced) > kMaxUnplacedLists) {
    lists_.erase(std::ranges::find_if(lists_, is_unplaced));
  }
  return true;
}

// OpenSSL's own check would refuse everyone once a list is missing or overdue.
bool Trust::IsRevoked(X509& certificate, const X509& issuer) const {
  return std::ranges::any_of(lists_, [&](const List& held) {
    X509_REVOKED* entry = nullptr;
    return X509_CRL_get0_by_cert(held.list.get(), &entry, &certificate) == 1 &&
           X509_CRL_verify(held.list.get(), X509_get0_pubkey(&issuer)) == 1;
  });
}

Verdict Trust::Check(const Certificates& chain, absl::Time now) const {
  const Owned<X509_STORE, X509_STORE_free> store(X509_STORE_new());
  STACK_OF(X509)* offered = sk_X509_new_null();
  const absl::Cleanup clean_up = [offered] {
    sk_X509_free(offered);
    ERR_clear_error();
  };
  const Owned<X509_STORE_CTX, X509_STORE_CTX_free> context(
      X509_STORE_CTX_new());
  for (const Certificate& each : authorities_) {
    X509_STORE_add_cert(store.get(), each.get());
  }
  for (const Certificate& each : chain) sk_X509_push(offered, each.get());
  X509& leaf = *chain[0];
  if (X509_STORE_CTX_init(context.get(), store.get(), &leaf, offered) != 1) {
    return Refusal(X509_V_ERR_UNSPECIFIED, leaf, now);
  }
  X509_STORE_CTX_set_time(context.get(), 0, absl::ToTimeT(now));
  X509_VERIFY_PARAM_set_auth_level(X509_STORE_CTX_get0_param(context.get()),
                                   kSecurityLevel);
  if (X509_verify_cert(context.get()) != 1) {
    const X509* culprit = X509_STORE_CTX_get_current_cert(context.get());
    return Refusal(X509_STORE_CTX_get_error(context.get()),
                   *(culprit == nullptr ? &leaf : culprit), now);
  }

  Verdict verdict = {Fault::kNone};
  const STACK_OF(X509)* path = X509_STORE_CTX_get0_chain(context.get());
  const int length = sk_X509_num(path);
  for (int i = 0; i < length; ++i) {
    X509& each = *sk_X509_value(path, i);
    if (IsRevoked(each, *sk_X509_value(path, std::min(i + 1, length - 1)))) {
      return {Fault::kRevoked, CertificateText(each) + " has been revoked"};
    }
    verdict.from = std::max(verdict.from, ToTime(X509_get0_notBefore(&each)));
    verdict.until = std::min(verdict.until, ToTime(X509_get0_notAfter(&each)));
  }
  absl::StatusOr<Principal> principal =
      PrincipalOf(X509_get_subject_name(&leaf));
  if (!principal.ok()) {
    return {Fault::kUnfit, std::string(principal.status().message())};
  }
  verdict.principal = *std::move(principal);
  return verdict;
}

std::string Trust::RevocationsPem() const {
  std::string pem;
  for (const List& held : lists_) pem += ToPem(*held.list);
  return pem;
}

}  // namespace insitu::pki
