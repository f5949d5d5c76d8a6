#ifndef CLIENT_CLI_LOCAL_IDENTITIES_H_
#define CLIENT_CLI_LOCAL_IDENTITIES_H_

#include <filesystem>

#include "absl/status/status.h"
#include "common/pki/principal.h"

namespace insitu::cli {

// A throwaway CA for `insitu local`, and its certificates for loopback.
absl::Status MakeLocalAuthority(const std::filesystem::path& authority);
absl::Status MakeLocalIdentity(const std::filesystem::path& authority,
                               const Principal& principal,
                               const std::filesystem::path& folder);

}  // namespace insitu::cli

#endif  // CLIENT_CLI_LOCAL_IDENTITIES_H_
