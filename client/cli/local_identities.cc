#include "client/cli/local_identities.h"

#include "common/base/errors.h"
#include "common/pki/authority.h"
#include "common/pki/identity_folder.h"

namespace insitu::cli {
namespace {

constexpr absl::Duration kLocalLifetime = absl::Hours(365 * 24);

}  // namespace

absl::Status MakeLocalAuthority(const std::filesystem::path& authority) {
  return pki::InitAuthority(authority, "insitu local", kLocalLifetime).status();
}

absl::Status MakeLocalIdentity(const std::filesystem::path& authority,
                               const Principal& principal,
                               const std::filesystem::path& folder) {
  RETURN_IF_ERROR(
      pki::WriteRequest(folder, {principal, {"127.0.0.1", "localhost"}})
          .status());
  return pki::SignRequest({.authority = authority,
                           .request = folder / pki::kRequestFile,
                           .role = principal.role,
                           .lifetime = kLocalLifetime,
                           .out = folder,
                           // A site may be called `analyst`.
                           .allow_shared_name = true})
      .status();
}

}  // namespace insitu::cli
