// Who is at the other end of a connection, and what they may call.
#ifndef COMMON_NET_SECURITY_H_
#define COMMON_NET_SECURITY_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/pki/identity.h"

namespace grpc {
class AuthContext;
class ServerContextBase;
}  // namespace grpc

namespace insitu {

struct Security {
  // Needed for TLS. With `plaintext` it is optional, and only signs.
  std::shared_ptr<Identity> identity;
  bool plaintext = false;
  bool plaintext_beyond_loopback = false;
};

// The roles that may call the methods whose path starts with `prefix`. The
// longest prefix decides, and a method without a rule is refused. Health checks
// and reflection need no rule: any valid certificate may use them.
struct AccessRule {
  std::string prefix;  // "/insitu.v1.Worker/"
  std::vector<Role> roles;
};

// PERMISSION_DENIED unless `rules` let the caller use `method`. A server checks
// the calls from its connections; whoever relays one in process must ask here.
absl::Status CheckAccess(const std::vector<AccessRule>& rules,
                         std::string_view method, const Principal& caller);

// On an in-process channel, the analyst for whom the coordinator relays a call.
// It means nothing on a connection.
inline constexpr std::string_view kRelayedAnalystKey = "insitu-analyst-bin";

struct Caller {
  // Absent in plain text, where callers are anonymous and have every role.
  std::optional<Principal> principal;
  // The coordinator named it. It is then never more than an analyst.
  bool relayed = false;

  std::string name() const { return principal ? principal->name : ""; }
};

// Hears of a call with a valid certificate and the wrong role. It runs on
// gRPC's threads, so it must not block.
using RefusalListener =
    std::function<void(std::string_view method, const Caller& caller,
                       const absl::Status& refusal)>;

// For a handler of a server from StartServer, which has checked the role.
Caller CallerOf(const grpc::ServerContextBase& call);

// What a TLS connection's peer has shown, in PEM, for Identity::Verify.
std::string PeerChain(const grpc::AuthContext& connection);

// Checks a TLS connection's peer again, for a call that lasts. On a client,
// `connection` must be taken after the first reply.
absl::StatusOr<Principal> VerifyPeer(const grpc::AuthContext& connection,
                                     Identity& identity);

}  // namespace insitu

#endif  // COMMON_NET_SECURITY_H_
