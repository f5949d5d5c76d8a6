#ifndef CLIENT_CLI_LOCAL_IDENTITIES_H_
#define CLIENT_CLI_LOCAL_IDENTITIES_H_

#include <filesystem>
#include <istream>
#include <ostream>

#include "absl/status/status.h"
#include "common/pki/principal.h"

namespace insitu::cli {

// A throwaway CA for `insitu local`, and its certificates for loopback.
absl::Status MakeLocalAuthority(const std::filesystem::path& authority);
absl::Status MakeLocalIdentity(const std::filesystem::path& authority,
                               const Principal& principal,
                               const std::filesystem::path& folder,
                               bool allow_shared_name);

// For the Python SDK, which would otherwise start two processes an identity.
// Makes the CA if there is none, and an identity for each four words of `in`,
// which end with NUL: name, role, "shared" if another role may have that name,
// and folder. Writes a line to `done` once the CA is there, and for each
// identity, so that the caller can tell which one failed.
absl::Status MakeLocalIdentities(const std::filesystem::path& authority,
                                 std::istream& in, std::ostream& done);

}  // namespace insitu::cli

#endif  // CLIENT_CLI_LOCAL_IDENTITIES_H_
