// gRPC channels and servers, with the settings that both ends agree on.
#ifndef COMMON_NET_ENDPOINTS_H_
#define COMMON_NET_ENDPOINTS_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "grpcpp/channel.h"
#include "grpcpp/server.h"

namespace insitu {

// Bounds a program or a stage. Values travel in chunks and have no such limit.
inline constexpr int kMaxMessageBytes = 64 << 20;

// How often a handler that waits looks whether its caller has left.
inline constexpr absl::Duration kCallerCheckInterval = absl::Milliseconds(100);

// A numeric address on this machine. Connections are not encrypted, so no other
// is accepted, to listen on or to dial.
struct LoopbackAddress {
  // Takes "127.0.0.1:7000", "[::1]:7000" or "localhost:7000".
  static absl::StatusOr<LoopbackAddress> Parse(std::string_view text);

  std::string Text() const;

  std::string host = "127.0.0.1";  // In brackets if IPv6.
  int port = 0;
};

// Connects on first use, and never through a proxy.
std::shared_ptr<grpc::Channel> OpenChannel(const LoopbackAddress& address);

struct RunningServer {
  std::unique_ptr<grpc::Server> server;
  LoopbackAddress address;  // With the real port, if 0 was asked for.
};

// Also serves gRPC's health check and reflection. The services must outlive the
// server.
absl::StatusOr<RunningServer> StartServer(
    const LoopbackAddress& address, absl::Span<grpc::Service* const> services);

grpc::Status ToGrpc(const absl::Status& status);
absl::Status FromGrpc(const grpc::Status& status);

}  // namespace insitu

#endif  // COMMON_NET_ENDPOINTS_H_
