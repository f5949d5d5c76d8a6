#include "common/pki/identity_folder.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "common/base/errors.h"
#include "common/pki/certificate.h"
#include "openssl/err.h"

namespace insitu::pki {

IdentityFolder::IdentityFolder(std::filesystem::path path)
    : path_(std::move(path)), texts_(ReadTexts()) {}

absl::StatusOr<IdentityFolder> IdentityFolder::Open(
    const std::filesystem::path& path) {
  std::error_code error;
  if (!std::filesystem::is_directory(path, error)) {
    return PlanError("there is no identity folder at `", path.string(), "`");
  }
  // The process may change its working directory.
  IdentityFolder folder(std::filesystem::absolute(path, error));
  if (absl::IsNotFound(folder.texts_.certificates.status()) &&
      std::filesystem::exists(path / kRequestFile, error)) {
    return PlanError(folder.PathOf(kCertificateFile),
                     " is missing. Have the CA sign request.pem, with `insitu "
                     "pki sign`");
  }
  ASSIGN_OR_RETURN(folder.own_, folder.ParseOwn());
  RETURN_IF_ERROR(folder.TakeAuthorities());
  RETURN_IF_ERROR(folder.TakeRevocations());
  folder.WarnOfKeyMode();
  return folder;
}

bool IdentityFolder::Reload() {
  Texts texts = ReadTexts();
  if (texts == texts_) return renewal_is_early_ && TakeRenewal().ok();
  const bool is_renewed =
      texts.key != texts_.key || texts.certificates != texts_.certificates ||
      (texts.authorities != texts_.authorities && texts.certificates.ok());
  texts_ = std::move(texts);
  const auto warn = [this](const absl::Status& status) {
    if (status.ok()) return;
    warnings_.push_back(
        absl::StrCat(status.message(), ". What was read before stays in use"));
  };
  warn(TakeAuthorities());
  warn(TakeRevocations());
  if (is_renewed) warn(TakeRenewal());
  return true;
}

Verdict IdentityFolder::CheckOwn() const {
  return trust_.Check(own_.chain, absl::Now());
}

std::vector<std::string> IdentityFolder::TakeWarnings() {
  return std::exchange(warnings_, {});
}

IdentityFiles IdentityFolder::Files() const {
  return {.key = ToPem(*own_.key),
          .certificates = ToPem(own_.chain),
          .authorities = trust_.AuthoritiesPem(),
          .revocations = trust_.RevocationsPem()};
}

std::string IdentityFolder::PathOf(std::string_view file) const {
  return (path_ / file).string();
}

IdentityFolder::Texts IdentityFolder::ReadTexts() const {
  return {ReadPemFile(path_ / kKeyFile), ReadPemFile(path_ / kCertificateFile),
          ReadPemFile(path_ / kAuthoritiesFile),
          ReadPemFile(path_ / kRevocationsFile)};
}

absl::StatusOr<IdentityFolder::KeyAndChain> IdentityFolder::ParseOwn() const {
  if (!texts_.key.ok()) return PlanError(texts_.key.status().message());
  if (!texts_.certificates.ok()) {
    return PlanError(texts_.certificates.status().message());
  }
  KeyAndChain own;
  ASSIGN_OR_RETURN(own.key, ParseKey(*texts_.key, PathOf(kKeyFile)));
  ASSIGN_OR_RETURN(own.chain, ParseCertificates(*texts_.certificates,
                                                PathOf(kCertificateFile)));
  if (X509_check_private_key(own.chain[0].get(), own.key.get()) != 1) {
    ERR_clear_error();
    return PlanError("the first certificate in ", PathOf(kCertificateFile),
                     " does not belong to the key in ", kKeyFile);
  }
  return own;
}

absl::Status IdentityFolder::TakeAuthorities() {
  if (!texts_.authorities.ok()) {
    return PlanError(texts_.authorities.status().message());
  }
  return trust_.SetAuthorities(*texts_.authorities, PathOf(kAuthoritiesFile));
}

absl::Status IdentityFolder::TakeRevocations() {
  const Text& text = texts_.revocations;
  std::error_code ignored;
  // A link to nowhere is a list that was meant to be there.
  if (absl::IsNotFound(text.status()) && trust_.RevocationsPem().empty() &&
      !std::filesystem::is_symlink(path_ / kRevocationsFile, ignored)) {
    return absl::OkStatus();
  }
  if (!text.ok()) return PlanError(text.status().message());
  return trust_.AddRevocations(*text, PathOf(kRevocationsFile), own_.chain,
                               warnings_);
}

absl::Status IdentityFolder::TakeRenewal() {
  renewal_is_early_ = false;
  ASSIGN_OR_RETURN(KeyAndChain own, ParseOwn());
  const std::string file = PathOf(kCertificateFile);
  const Verdict verdict = trust_.Check(own.chain, absl::Now());
  renewal_is_early_ = verdict.fault == Verdict::Fault::kNotYetValid;
  if (!verdict.ok()) return PlanError(file, ": ", verdict.problem);
  ASSIGN_OR_RETURN(const CertificateInfo old,
                   CertificateInfo::Of(*own_.chain[0]));
  if (verdict.principal != old.principal) {
    return PlanError(file, " now names ", PrincipalText(verdict.principal),
                     " and not ", PrincipalText(old.principal),
                     ", which needs a restart");
  }
  ASSIGN_OR_RETURN(const CertificateInfo renewed,
                   CertificateInfo::Of(*own.chain[0]));
  const bool stops_serving =
      old.may_serve && !renewed.may_serve && !IsPerson(old.principal.role);
  if (stops_serving || (old.may_dial && !renewed.may_dial)) {
    return PlanError(
        file, " is no longer for TLS ",
        stops_serving ? "servers (serverAuth)" : "clients (clientAuth)",
        ", which needs a restart");
  }
  for (const std::string& host : old.hosts) {
    if (std::ranges::count(renewed.hosts, host) > 0 ||
        CheckCoversHost(ToPem(own.chain), host).ok()) {
      continue;
    }
    warnings_.push_back(absl::StrCat(file, " no longer covers the host `", host,
                                     "`, so whoever dials that is locked out"));
  }
  own_ = std::move(own);
  WarnOfKeyMode();
  return absl::OkStatus();
}

void IdentityFolder::WarnOfKeyMode() {
  using std::filesystem::perms;
  std::error_code error;
  const perms mode =
      std::filesystem::status(path_ / kKeyFile, error).permissions();
  if (!error && (mode & perms::others_read) != perms::none) {
    warnings_.push_back(PathOf(kKeyFile) +
                        " can be read by every user. Run `chmod 600` on it");
  }
}

}  // namespace insitu::pki
