// gRPC's credentials for mutual TLS 1.3.
#ifndef COMMON_NET_TLS_H_
#define COMMON_NET_TLS_H_

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/net/endpoints.h"

namespace grpc {
class ChannelCredentials;
class ServerCredentials;
}  // namespace grpc

namespace insitu {

// Whether a server with this chain, which names `server`, is the target.
absl::Status CheckIsTarget(const Target& target, const Principal& server,
                           std::string_view certificates);

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> ClientTls(
    const Target& target, const std::shared_ptr<Identity>& identity);

// A server's credentials, which follow the identity's folder while this exists.
class ServerTls {
 public:
  static absl::StatusOr<std::shared_ptr<ServerTls>> Start(
      const ServerOptions& server);

  virtual ~ServerTls() = default;
  virtual std::shared_ptr<grpc::ServerCredentials> credentials() const = 0;
};

}  // namespace insitu

#endif  // COMMON_NET_TLS_H_
