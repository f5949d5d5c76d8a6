#include "common/pki/authority.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>

#include "absl/time/clock.h"
#include "common/base/durable_file.h"
#include "common/base/errors.h"
#include "common/base/file_descriptor.h"
#include "common/base/sha256.h"
#include "common/pki/identity_folder.h"
#include "google/protobuf/util/json_util.h"
#include "internal/issued_certificates.pb.h"

namespace insitu::pki {
namespace {

namespace fs = std::filesystem;
using Record = internal::IssuedCertificates;

constexpr std::string_view kAuthorityKeyFile = "ca-key.pem";
constexpr std::string_view kRecordFile = "issued.json";
constexpr uint32_t kRecordVersion = 1;

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

absl::StatusOr<FileDescriptor> Lock(const fs::path& folder) {
  FileDescriptor lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (lock.is_open() && flock(lock.get(), LOCK_EX) == 0) return lock;
  return PlanError("cannot use the folder `", folder.string(),
                   "`: ", std::generic_category().message(errno));
}

absl::Status Stored(const absl::Status& status, const fs::path& path) {
  if (status.ok()) return status;
  return PlanError(path.string(), ": ", status.message());
}

absl::Status WritePrivate(const fs::path& file, std::string_view text) {
  return Stored(ReplaceFile(file, text), file);
}

absl::Status WritePublic(const fs::path& file, std::string_view text) {
  RETURN_IF_ERROR(WritePrivate(file, text));
  std::error_code ignored;  // Some file systems have no modes.
  fs::permissions(file, fs::perms::group_read | fs::perms::others_read,
                  fs::perm_options::add, ignored);
  return absl::OkStatus();
}

std::string KeyDigest(const X509& certificate) {
  const ASN1_BIT_STRING* key = X509_get0_pubkey_bitstr(&certificate);
  return Sha256Hex({reinterpret_cast<const char*>(ASN1_STRING_get0_data(key)),
                    static_cast<size_t>(ASN1_STRING_length(key))});
}

CertificateInfo InfoOf(const Record::Entry& entry) {
  return {.principal = {entry.name(),
                        ParseRole(entry.role()).value_or(Role::kAnalyst)},
          .hosts = {entry.hosts().begin(), entry.hosts().end()},
          .serial = entry.serial(),
          .expires = absl::FromUnixSeconds(entry.expires())};
}

// A CA's folder, locked for as long as this exists.
struct Authority {
  static absl::StatusOr<Authority> Open(const fs::path& folder) {
    Authority ca = {.folder = folder};
    ASSIGN_OR_RETURN(ca.lock, Lock(folder));
    if (!Exists(folder / kAuthorityKeyFile)) {
      return PlanError("`", folder.string(),
                       "` is not a CA's folder: it has no ", kAuthorityKeyFile,
                       ". `insitu pki init` makes one");
    }
    ASSIGN_OR_RETURN(ca.signer.key,
                     LoadPemFile(folder / kAuthorityKeyFile, ParseKey));
    ASSIGN_OR_RETURN(Certificates own,
                     LoadPemFile(folder / kAuthoritiesFile, ParseCertificates));
    ca.signer.certificate = std::move(own[0]);
    if (X509_check_private_key(ca.signer.certificate.get(),
                               ca.signer.key.get()) != 1) {
      return PlanError((folder / kAuthoritiesFile).string(),
                       " does not belong to ", kAuthorityKeyFile);
    }
    const fs::path file = folder / kRecordFile;
    ASSIGN_OR_RETURN(const std::string json, ReadPemFile(file));
    if (!google::protobuf::util::JsonStringToMessage(json, &ca.record).ok() ||
        ca.record.format_version() != kRecordVersion) {
      return PlanError(file.string(),
                       " is damaged, or is from a newer version of insitu");
    }
    return ca;
  }

  void Note(const X509& certificate, const CertificateInfo& info) {
    Record::Entry& entry = *record.add_certificates();
    entry.set_serial(info.serial);
    entry.set_name(info.principal.name);
    entry.set_role(RoleName(info.principal.role));
    entry.mutable_hosts()->Assign(info.hosts.begin(), info.hosts.end());
    entry.set_key_sha256(KeyDigest(certificate));
    entry.set_expires(absl::ToUnixSeconds(info.expires));
  }

  absl::Status SaveRecord() const {
    std::string json;
    RETURN_IF_ERROR(google::protobuf::util::MessageToJsonString(
        record, &json,
        {.add_whitespace = true, .preserve_proto_field_names = true}));
    return WritePrivate(folder / kRecordFile, json);
  }

  // The record goes first, so that no two lists get one number.
  absl::Status SaveRecordAndList() {
    std::map<std::string, absl::Time> revoked;
    for (const Record::Entry& entry : record.certificates()) {
      if (entry.revoked() == 0) continue;
      revoked[entry.serial()] = absl::FromUnixSeconds(entry.revoked());
    }
    record.set_crl_number(record.crl_number() + 1);
    ASSIGN_OR_RETURN(const RevocationList list,
                     NewRevocationList(revoked, record.crl_number(), signer));
    RETURN_IF_ERROR(SaveRecord());
    return WritePublic(folder / kRevocationsFile, ToPem(*list));
  }

  // Revokes the certificates of `name`, or only the one with `serial`.
  absl::StatusOr<Revocation> Revoke(std::string_view name,
                                    std::optional<std::string_view> serial) {
    const int64_t now = absl::ToUnixSeconds(absl::Now());
    Revocation outcome;
    for (Record::Entry& entry : *record.mutable_certificates()) {
      if (entry.name() != name) continue;
      if (!serial || entry.serial() == *serial) {
        if (entry.revoked() == 0) entry.set_revoked(now);
        outcome.revoked.push_back(InfoOf(entry));
      } else if (entry.revoked() == 0 && entry.expires() > now) {
        outcome.remaining.push_back(InfoOf(entry));
      }
    }
    if (outcome.revoked.empty()) {
      return PlanError("this CA has signed no certificate for `", name, "`");
    }
    RETURN_IF_ERROR(SaveRecordAndList());
    return outcome;
  }

  fs::path folder;
  FileDescriptor lock{-1};
  Signer signer;
  Record record;
};

absl::Status CheckExpected(const Principal& asked, const SignOptions& options) {
  const Principal expected = {options.name.value_or(asked.name), options.role};
  if (asked == expected) return absl::OkStatus();
  return PlanError("the request is for ", PrincipalText(asked), ", not for ",
                   PrincipalText(expected));
}

// Keeps a slip in `--out` from spoiling another party's identity.
absl::Status CheckFolderIsFor(const fs::path& folder, const EVP_PKEY& key) {
  const absl::StatusOr<Key> present = LoadPemFile(folder / kKeyFile, ParseKey);
  if (!present.ok() || EVP_PKEY_eq(present->get(), &key) == 1) {
    return absl::OkStatus();
  }
  return PlanError(
      (folder / kKeyFile).string(),
      " is not the request's key. Choose another folder with --out");
}

std::vector<std::string> FormerHosts(const fs::path& folder) {
  if (const auto chain =
          LoadPemFile(folder / kCertificateFile, ParseCertificates);
      chain.ok()) {
    const auto info = CertificateInfo::Of(*(*chain)[0]);
    if (info.ok()) return info->hosts;
  }
  const auto request = LoadPemFile(folder / kRequestFile, ParseRequest);
  if (!request.ok()) return {};
  return ReadRequest(**request).value_or(Applicant()).hosts;
}

// Sites know a person by name alone, so two people must not have the same.
absl::StatusOr<std::vector<CertificateInfo>> CheckNamesakes(
    const Record& record, const Principal& asked, std::string_view key_digest,
    bool allow_shared_name) {
  const int64_t now = absl::ToUnixSeconds(absl::Now());
  std::vector<CertificateInfo> namesakes;
  for (const Record::Entry& entry : record.certificates()) {
    if (entry.name() != asked.name || entry.revoked() != 0 ||
        entry.expires() <= now) {
      continue;
    }
    CertificateInfo info = InfoOf(entry);
    const Role role = info.principal.role;
    if (role != asked.role && (IsPerson(role) || IsPerson(asked.role)) &&
        !allow_shared_name) {
      return PlanError("the name is taken: ", PrincipalText(info.principal),
                       " has a certificate until ", TimeText(info.expires),
                       ", and sites tell people apart by name alone. Ask for "
                       "another name, or revoke that certificate first");
    }
    if (entry.key_sha256() != key_digest) namesakes.push_back(std::move(info));
  }
  return namesakes;
}

}  // namespace

absl::StatusOr<absl::Time> InitAuthority(const fs::path& folder,
                                         std::string_view name,
                                         absl::Duration lifetime) {
  Authority ca = {.folder = folder};
  ASSIGN_OR_RETURN(ca.signer, NewAuthority(name, lifetime));
  RETURN_IF_ERROR(Stored(MakeFolder(folder), folder));
  ASSIGN_OR_RETURN(ca.lock, Lock(folder));
  for (const std::string_view file :
       {kAuthorityKeyFile, kAuthoritiesFile, kRecordFile, kRevocationsFile}) {
    if (!Exists(folder / file)) continue;
    return PlanError((folder / file).string(),
                     " exists already. A new CA needs a folder of its own");
  }
  RETURN_IF_ERROR(
      WritePrivate(folder / kAuthorityKeyFile, ToPem(*ca.signer.key)));
  RETURN_IF_ERROR(
      WritePublic(folder / kAuthoritiesFile, ToPem(*ca.signer.certificate)));
  ca.record.set_format_version(kRecordVersion);
  RETURN_IF_ERROR(ca.SaveRecordAndList());
  return ToTime(X509_get0_notAfter(ca.signer.certificate.get()));
}

absl::StatusOr<WrittenRequest> WriteRequest(const fs::path& folder,
                                            Applicant applicant) {
  RETURN_IF_ERROR(CheckApplicant(applicant));
  RETURN_IF_ERROR(Stored(MakeFolder(folder), folder));
  ASSIGN_OR_RETURN(const FileDescriptor lock, Lock(folder));
  WrittenRequest written;
  std::vector<std::string> former = FormerHosts(folder);
  if (applicant.hosts.empty()) {
    applicant.hosts = written.kept_hosts = std::move(former);
    RETURN_IF_ERROR(WithPrefix(CheckApplicant(applicant),
                               "cannot keep the old hosts, so give --host"));
  } else {
    std::erase_if(former, [&](const std::string& host) {
      return std::ranges::count(applicant.hosts, host) > 0;
    });
    written.dropped_hosts = std::move(former);
  }
  const fs::path key_file = folder / kKeyFile;
  const bool is_new = !Exists(key_file);
  ASSIGN_OR_RETURN(const Key key,
                   is_new ? NewKey() : LoadPemFile(key_file, ParseKey));
  ASSIGN_OR_RETURN(const Request request, NewRequest(applicant, *key));
  if (is_new) {
    RETURN_IF_ERROR(WritePrivate(key_file, ToPem(*key)));
  }
  RETURN_IF_ERROR(WritePublic(folder / kRequestFile, ToPem(*request)));
  written.has_new_key = is_new;
  return written;
}

absl::StatusOr<SignedRequest> SignRequest(const SignOptions& options) {
  ASSIGN_OR_RETURN(const Request request,
                   LoadPemFile(options.request, ParseRequest));
  ASSIGN_OR_RETURN(const Applicant applicant, ReadRequest(*request));
  RETURN_IF_ERROR(CheckExpected(applicant.principal, options));
  EVP_PKEY& key = *X509_REQ_get0_pubkey(request.get());
  RETURN_IF_ERROR(CheckFolderIsFor(options.out, key));

  ASSIGN_OR_RETURN(Authority ca, Authority::Open(options.authority));
  ASSIGN_OR_RETURN(const Certificate certificate,
                   NewCertificate(applicant, key, options.lifetime, ca.signer));
  const std::string digest = KeyDigest(*certificate);
  for (const Record::Entry& entry : ca.record.certificates()) {
    if (entry.revoked() == 0 || entry.key_sha256() != digest) continue;
    return PlanError(
        "a certificate for this key has been revoked. Its owner must remove "
        "key.pem and run `insitu pki request` again");
  }
  ASSIGN_OR_RETURN(std::vector<CertificateInfo> namesakes,
                   CheckNamesakes(ca.record, applicant.principal, digest,
                                  options.allow_shared_name));
  ASSIGN_OR_RETURN(const std::string authorities,
                   ReadPemFile(ca.folder / kAuthoritiesFile));
  ASSIGN_OR_RETURN(const std::string revocations,
                   ReadPemFile(ca.folder / kRevocationsFile));
  RETURN_IF_ERROR(Stored(MakeFolder(options.out), options.out));
  // No certificate may exist that the CA cannot find by its name.
  ASSIGN_OR_RETURN(CertificateInfo info, CertificateInfo::Of(*certificate));
  ca.Note(*certificate, info);
  RETURN_IF_ERROR(ca.SaveRecord());
  RETURN_IF_ERROR(WritePublic(options.out / kAuthoritiesFile, authorities));
  RETURN_IF_ERROR(WritePublic(options.out / kRevocationsFile, revocations));
  RETURN_IF_ERROR(
      WritePublic(options.out / kCertificateFile, ToPem(*certificate)));
  return SignedRequest{std::move(info), std::move(namesakes)};
}

absl::StatusOr<Revocation> RevokeCertificate(const fs::path& authority,
                                             const fs::path& file) {
  ASSIGN_OR_RETURN(const Certificates chain,
                   LoadPemFile(file, ParseCertificates));
  ASSIGN_OR_RETURN(Authority ca, Authority::Open(authority));
  if (X509_verify(chain[0].get(), ca.signer.key.get()) != 1) {
    return PlanError(file.string(), " was not signed by this CA");
  }
  ASSIGN_OR_RETURN(const CertificateInfo info, CertificateInfo::Of(*chain[0]));
  if (std::ranges::count(ca.record.certificates(), info.serial,
                         &Record::Entry::serial) == 0) {
    ca.Note(*chain[0], info);
  }
  return ca.Revoke(info.principal.name, info.serial);
}

absl::StatusOr<Revocation> RevokeName(const fs::path& authority,
                                      std::string_view name) {
  ASSIGN_OR_RETURN(Authority ca, Authority::Open(authority));
  return ca.Revoke(name, std::nullopt);
}

}  // namespace insitu::pki
