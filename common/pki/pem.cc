#include "common/pki/pem.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <ctime>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/base/errors.h"
#include "common/base/file_descriptor.h"
#include "openssl/err.h"
#include "openssl/pem.h"

namespace insitu::pki {
namespace {

constexpr size_t kMaxPemFileBytes = 16 << 20;

using Bio = Owned<BIO, BIO_free>;

// Keeps OpenSSL from asking for one on the terminal.
int NoPassphrase(char*, int, int, void*) { return -1; }

// Undoes what editors, mail and `cat` do to PEM files.
std::string Tidied(std::string_view pem) {
  const std::string unmarked = absl::StrReplaceAll(
      pem, {{"\xef\xbb\xbf", ""}, {"-----BEGIN ", "\n-----BEGIN "}});
  std::string tidied;
  for (const std::string_view line : absl::StrSplit(
           unmarked, absl::ByAnyChar("\r\n"), absl::SkipWhitespace())) {
    absl::StrAppend(&tidied, absl::StripAsciiWhitespace(line), "\n");
  }
  return tidied;
}

// OpenSSL ends at a damaged block as at the end, so the blocks are counted.
template <typename Owner, typename Reader>
absl::StatusOr<std::vector<Owner>> ParseBlocks(std::string_view pem,
                                               std::string_view source,
                                               std::string_view label,
                                               Reader read) {
  const std::string text = Tidied(pem);
  const std::string ending = absl::StrCat(label, "-----");
  std::vector<Owner> objects;
  const Bio input(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    if (!line.starts_with("-----BEGIN ") || !line.ends_with(ending)) continue;
    objects.emplace_back(read(input.get(), nullptr, NoPassphrase, nullptr));
    ERR_clear_error();
    if (objects.back() == nullptr) {
      return PlanError(source, " is damaged or cut short. Copy it again");
    }
  }
  if (!objects.empty()) return objects;
  return PlanError(source, " has no `BEGIN ", label, "` block.",
                   absl::StrContains(pem, '\0')
                       ? " It must be PEM in ASCII or UTF-8, not DER or UTF-16"
                       : " It must be in PEM form");
}

template <typename Writer>
std::string Written(Writer write) {
  const Bio output(BIO_new(BIO_s_mem()));
  write(output.get());
  char* data = nullptr;
  const size_t size = BIO_get_mem_data(output.get(), &data);
  return {data, size};
}

}  // namespace

absl::StatusOr<std::string> ReadPemFile(const std::filesystem::path& file) {
  const FileDescriptor input(
      open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::string text;
  std::array<char, 4096> buffer;
  while (input.is_open() && text.size() <= kMaxPemFileBytes) {
    const ssize_t count = read(input.get(), buffer.data(), buffer.size());
    if (count == 0) return text;
    if (count < 0) break;
    text.append(buffer.data(), count);
  }
  const int cause = text.size() > kMaxPemFileBytes ? EFBIG : errno;
  return absl::Status(cause == ENOENT ? absl::StatusCode::kNotFound
                                      : absl::StatusCode::kInvalidArgument,
                      absl::StrCat("cannot read ", file.string(), ": ",
                                   std::generic_category().message(cause)));
}

absl::StatusOr<Key> ParseKey(std::string_view pem, std::string_view source) {
  if (absl::StrContains(pem, "BEGIN ENCRYPTED") ||
      absl::StrContains(pem, ",ENCRYPTED")) {
    return PlanError(source,
                     " has a passphrase. Take it off with `openssl pkey`");
  }
  ASSIGN_OR_RETURN(
      std::vector<Key> keys,
      ParseBlocks<Key>(pem, source, "PRIVATE KEY", PEM_read_bio_PrivateKey));
  if (keys.size() > 1) return PlanError(source, " has more than one key");
  return std::move(keys[0]);
}

absl::StatusOr<Request> ParseRequest(std::string_view pem,
                                     std::string_view source) {
  ASSIGN_OR_RETURN(std::vector<Request> requests,
                   ParseBlocks<Request>(pem, source, "CERTIFICATE REQUEST",
                                        PEM_read_bio_X509_REQ));
  if (requests.size() > 1) {
    return PlanError(source, " has more than one request");
  }
  return std::move(requests[0]);
}

absl::StatusOr<Certificates> ParseCertificates(std::string_view pem,
                                               std::string_view source) {
  return ParseBlocks<Certificate>(pem, source, "CERTIFICATE",
                                  PEM_read_bio_X509);
}

absl::StatusOr<std::vector<RevocationList>> ParseRevocationLists(
    std::string_view pem, std::string_view source) {
  return ParseBlocks<RevocationList>(pem, source, "X509 CRL",
                                     PEM_read_bio_X509_CRL);
}

std::string ToPem(const EVP_PKEY& private_key) {
  return Written([&](BIO* output) {
    PEM_write_bio_PrivateKey(output, &private_key, nullptr, nullptr, 0, nullptr,
                             nullptr);
  });
}

std::string ToPem(const X509_REQ& request) {
  return Written(
      [&](BIO* output) { PEM_write_bio_X509_REQ(output, &request); });
}

std::string ToPem(const X509& certificate) {
  return Written(
      [&](BIO* output) { PEM_write_bio_X509(output, &certificate); });
}

std::string ToPem(const Certificates& certificates) {
  std::string pem;
  for (const Certificate& each : certificates) pem += ToPem(*each);
  return pem;
}

std::string ToPem(const X509_CRL& list) {
  return Written([&](BIO* output) { PEM_write_bio_X509_CRL(output, &list); });
}

absl::Time ToTime(const ASN1_TIME* time) {
  if (time == nullptr) return absl::InfiniteFuture();
  std::tm parts = {};
  if (ASN1_TIME_to_tm(time, &parts) != 1) return absl::InfinitePast();
  return absl::FromTM(parts, absl::UTCTimeZone());
}

std::string TimeText(absl::Time time) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S UTC", time, absl::UTCTimeZone());
}

std::string NameText(const X509_NAME* name) {
  return Written([&](BIO* output) {
    X509_NAME_print_ex(output, name, 0, XN_FLAG_RFC2253);
  });
}

std::string TakeOpenSslError() {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return reason == nullptr ? "no reason given" : reason;
}

}  // namespace insitu::pki
