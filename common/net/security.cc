#include "common/net/security.h"

namespace insitu {

Caller CallerOf(const grpc::ServerContextBase&) { return {}; }

absl::StatusOr<Principal> VerifyPeer(const grpc::AuthContext&, Identity&) {
  return absl::UnauthenticatedError("the connection is in plain text");
}

}  // namespace insitu
