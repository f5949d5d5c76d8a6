#ifndef COMMON_PKI_IDENTITY_H_
#define COMMON_PKI_IDENTITY_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/pki/principal.h"

namespace insitu {

struct Signature {
  std::string certificates;  // The signer's chain, in PEM.
  std::string bytes;
};

// The contents of an identity folder's files.
struct IdentityFiles {
  std::string key;           // key.pem
  std::string certificates;  // cert.pem, with any intermediate CAs after it
  std::string authorities;   // ca.pem
  std::string revocations;   // crl.pem; empty if there is none
};

// One party's key and certificate, and the CA that it trusts. It follows its
// folder: a change takes effect within a second, and one that leaves the files
// unusable is logged and ignored. Thread-safe.
class Identity {
 public:
  static absl::StatusOr<std::shared_ptr<Identity>> Load(
      const std::filesystem::path& folder);

  virtual ~Identity() = default;

  // It never changes: a renewed certificate must name the same.
  virtual const Principal& principal() const = 0;
  // A new object whenever the files have changed.
  virtual std::shared_ptr<const IdentityFiles> Files() = 0;

  // Whom a PEM chain names, if the CA vouches for it now. Otherwise
  // UNAUTHENTICATED, with the cause in plain words. Cheap for a chain that was
  // seen before, so call it whenever trust matters.
  virtual absl::StatusOr<Principal> Verify(std::string_view certificates) = 0;

  virtual absl::StatusOr<Signature> Sign(std::string_view message) = 0;
  // Only whether the chain's first certificate signed `message`; see Verify.
  virtual absl::Status CheckSignature(std::string_view message,
                                      const Signature& signature) = 0;
};

}  // namespace insitu

#endif  // COMMON_PKI_IDENTITY_H_
