// Owners for OpenSSL's objects, and their PEM form.
#ifndef COMMON_PKI_PEM_H_
#define COMMON_PKI_PEM_H_

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "openssl/x509v3.h"

namespace insitu::pki {

template <auto kFree>
struct Freer {
  template <typename T>
  void operator()(T* object) const {
    kFree(object);
  }
};
template <typename T, auto kFree>
using Owned = std::unique_ptr<T, Freer<kFree>>;

using Key = Owned<EVP_PKEY, EVP_PKEY_free>;
using Certificate = Owned<X509, X509_free>;
using Request = Owned<X509_REQ, X509_REQ_free>;
using RevocationList = Owned<X509_CRL, X509_CRL_free>;
using Certificates = std::vector<Certificate>;

// NOT_FOUND if there is no such file. Errors name the file.
absl::StatusOr<std::string> ReadPemFile(const std::filesystem::path& file);

// These skip text around the blocks. Finding none, or a damaged one, is an
// error, which speaks of the text as `source`.
absl::StatusOr<Key> ParseKey(std::string_view pem, std::string_view source);
absl::StatusOr<Request> ParseRequest(std::string_view pem,
                                     std::string_view source);
absl::StatusOr<Certificates> ParseCertificates(std::string_view pem,
                                               std::string_view source);
absl::StatusOr<std::vector<RevocationList>> ParseRevocationLists(
    std::string_view pem, std::string_view source);

// Reads a file with one of those.
template <typename T>
absl::StatusOr<T> LoadPemFile(const std::filesystem::path& file,
                              absl::StatusOr<T> (*parse)(std::string_view,
                                                         std::string_view)) {
  const absl::StatusOr<std::string> text = ReadPemFile(file);
  if (!text.ok()) return text.status();
  return parse(*text, file.string());
}

std::string ToPem(const EVP_PKEY& private_key);
std::string ToPem(const X509_REQ& request);
std::string ToPem(const X509& certificate);
std::string ToPem(const Certificates& certificates);
std::string ToPem(const X509_CRL& list);

// The infinite future for null, and the infinite past if it is malformed.
absl::Time ToTime(const ASN1_TIME* time);
// "2030-01-31 12:00:00 UTC"
std::string TimeText(absl::Time time);
// Printable ASCII.
std::string NameText(const X509_NAME* name);

// OpenSSL's reason for this thread's last failure, which it then forgets. gRPC
// would take one that is left behind for its own.
std::string TakeOpenSslError();

}  // namespace insitu::pki

#endif  // COMMON_PKI_PEM_H_
