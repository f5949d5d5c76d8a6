// gRPC channels and servers, with the settings that both ends agree on.
#ifndef COMMON_NET_ENDPOINTS_H_
#define COMMON_NET_ENDPOINTS_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/net/address.h"
#include "common/net/security.h"
#include "grpcpp/channel.h"
#include "grpcpp/server.h"

namespace insitu {

// Bounds a program or a stage. Values travel in chunks and have no such limit.
inline constexpr int kMaxMessageBytes = 64 << 20;

// How often a handler that waits looks whether its caller has left.
inline constexpr absl::Duration kCallerCheckInterval = absl::Milliseconds(100);

// A daemon to dial, and what its certificate must say.
struct Target {
  Address address;
  std::vector<Role> roles;  // One of these.
  // If given, it stands in for the check that the certificate covers the host.
  std::string name;
  // No other proxy is used, whatever the environment says.
  std::optional<Proxy> proxy;
  // How often to ping while a call is open. A second is the least.
  absl::Duration keepalive = absl::Seconds(10);
};

// Fails for plain text beyond loopback, unless that is allowed.
absl::Status CheckPlaintext(const Address& address, const Security& security);

// Connects on first use, with the identity's files as they are now. Fails for
// plain text beyond loopback, unless that is allowed.
absl::StatusOr<std::shared_ptr<grpc::Channel>> OpenChannel(
    const Target& target, const Security& security);

struct ServerOptions {
  // Without it, the server has only its in-process channel.
  std::optional<Address> listen;
  Security security;
  std::vector<AccessRule> access;
  // These must outlive the server. The generic one gets all other methods.
  std::vector<grpc::Service*> services;
  grpc::CallbackGenericService* generic_service = nullptr;
  RefusalListener on_refusal;
  // Calls that hold a thread for long, such as links, and add to the limit.
  int lasting_calls = 0;
};

struct RunningServer {
  std::shared_ptr<void> tls;  // Keeps the server's certificates current.
  std::unique_ptr<grpc::Server> server;
  std::optional<Address> address;  // With the real port, if 0 was asked for.
};

// Also serves gRPC's health check and reflection. Each call is checked against
// the CA, the revocation list and `access` as they are at that time.
absl::StatusOr<RunningServer> StartServer(const ServerOptions& options);

grpc::Status ToGrpc(const absl::Status& status);
absl::Status FromGrpc(const grpc::Status& status);

}  // namespace insitu

#endif  // COMMON_NET_ENDPOINTS_H_
