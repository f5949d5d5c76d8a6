#ifndef COMMON_PKI_IDENTITY_FOLDER_H_
#define COMMON_PKI_IDENTITY_FOLDER_H_

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/pki/identity.h"
#include "common/pki/pem.h"
#include "common/pki/trust.h"

namespace insitu::pki {

inline constexpr std::string_view kKeyFile = "key.pem";
inline constexpr std::string_view kRequestFile = "request.pem";
inline constexpr std::string_view kCertificateFile = "cert.pem";
inline constexpr std::string_view kAuthoritiesFile = "ca.pem";
inline constexpr std::string_view kRevocationsFile = "crl.pem";

// An analyst or an admin, and no daemon.
constexpr bool IsPerson(Role role) {
  return role == Role::kAnalyst || role == Role::kAdmin;
}

// The last usable contents of an identity folder. Not thread-safe.
class IdentityFolder {
 public:
  // Does not ask whether the certificate is valid: see CheckOwn.
  static absl::StatusOr<IdentityFolder> Open(const std::filesystem::path& path);

  // Reads the files again, and returns whether any had changed. The CAs, the
  // revocations and the certificate are each taken up if usable, so that a
  // fault in one does not hold back the others.
  bool Reload();

  Verdict CheckOwn() const;
  // What is amiss since the last call, without making the folder unusable.
  std::vector<std::string> TakeWarnings();

  const Trust& trust() const { return trust_; }
  EVP_PKEY& key() const { return *own_.key; }
  const Certificates& chain() const { return own_.chain; }
  // Written anew, so that any TLS library can read them.
  IdentityFiles Files() const;

 private:
  using Text = absl::StatusOr<std::string>;
  struct Texts {
    bool operator==(const Texts&) const = default;

    Text key;
    Text certificates;
    Text authorities;
    Text revocations;
  };
  struct KeyAndChain {
    Key key;
    Certificates chain;
  };

  explicit IdentityFolder(std::filesystem::path path);

  std::string PathOf(std::string_view file) const;
  Texts ReadTexts() const;
  absl::StatusOr<KeyAndChain> ParseOwn() const;
  absl::Status TakeAuthorities();
  absl::Status TakeRevocations();
  absl::Status TakeRenewal();
  void WarnOfKeyMode();

  std::filesystem::path path_;
  Texts texts_;
  KeyAndChain own_;
  Trust trust_;
  // The files hold a renewal that only waits for its time to come.
  bool renewal_is_early_ = false;
  std::vector<std::string> warnings_;
};

}  // namespace insitu::pki

#endif  // COMMON_PKI_IDENTITY_FOLDER_H_
