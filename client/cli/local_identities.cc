#include "client/cli/local_identities.h"

#include <string>

#include "common/base/errors.h"
#include "common/pki/authority.h"
#include "common/pki/identity_folder.h"

namespace insitu::cli {
namespace {

constexpr absl::Duration kLocalLifetime = absl::Hours(365 * 24);

}  // namespace

absl::Status MakeLocalAuthority(const std::filesystem::path& authority) {
  return pki::InitAuthority(authority, "insitu local", 10 * kLocalLifetime)
      .status();
}

absl::Status MakeLocalIdentity(const std::filesystem::path& authority,
                               const Principal& principal,
                               const std::filesystem::path& folder,
                               bool allow_shared_name) {
  RETURN_IF_ERROR(
      pki::WriteRequest(folder, {principal, {"127.0.0.1", "localhost"}})
          .status());
  return pki::SignRequest({.authority = authority,
                           .request = folder / pki::kRequestFile,
                           .role = principal.role,
                           .lifetime = kLocalLifetime,
                           .out = folder,
                           .allow_shared_name = allow_shared_name})
      .status();
}

absl::Status MakeLocalIdentities(const std::filesystem::path& authority,
                                 std::istream& in, std::ostream& done) {
  std::error_code error;
  if (!std::filesystem::exists(authority / pki::kAuthoritiesFile, error)) {
    RETURN_IF_ERROR(MakeLocalAuthority(authority));
  }
  done << "ca\n" << std::flush;
  const auto read = [&](std::string& word) {
    return static_cast<bool>(std::getline(in, word, '\0'));
  };
  for (std::string name, role_name, sharing, folder; read(name);) {
    if (!read(role_name) || !read(sharing) || !read(folder) || folder.empty()) {
      return PlanError("an identity needs a name, role, sharing and folder");
    }
    ASSIGN_OR_RETURN(const Role role, pki::ParseRole(role_name));
    RETURN_IF_ERROR(MakeLocalIdentity(authority, {name, role}, folder,
                                      sharing == "shared"));
    done << "identity\n" << std::flush;
  }
  return absl::OkStatus();
}

}  // namespace insitu::cli
