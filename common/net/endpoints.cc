#include "common/net/endpoints.h"

#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "absl/strings/escaping.h"
#include "common/base/errors.h"
#include "common/net/tls.h"
#include "common/pki/certificate.h"
#include "common/program/diagnostics.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/resource_quota.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server_builder.h"

namespace insitu {
namespace {

// Pings are answered by gRPC's own threads, however busy the peer is.
constexpr int kPingIntervalMs = 10'000;
constexpr int kPingTimeoutMs = 20'000;
// It overrides GRPC_ARG_KEEPALIVE_TIMEOUT_MS, and has no public name.
constexpr const char* kPingTimeoutArgument = "grpc.http2.ping_timeout_ms";
// Well under the second that a client may choose.
constexpr int kShortestPingIntervalMs = 250;
constexpr int kMaxServerThreads = 512;

// gRPC does not say why it could not listen, so this tries the same.
absl::Status CheckCanBind(const Address& address) {
  const std::string host = address.BareHost();
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* info = nullptr;
  if (getaddrinfo(host.c_str(), absl::StrCat(address.port).c_str(), &hints,
                  &info) != 0) {
    return absl::InvalidArgumentError("the name does not resolve");
  }
  const int probe = socket(info->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int on = 1;
  const bool bound =
      probe >= 0 &&
      setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
      bind(probe, info->ai_addr, info->ai_addrlen) == 0;
  const int cause = errno;
  if (probe >= 0) close(probe);
  freeaddrinfo(info);
  if (bound) return absl::OkStatus();
  return absl::UnavailableError(
      cause == EADDRINUSE ? "the port is in use. Stop what is using it, or "
                            "choose another port under `listen`"
                          : std::generic_category().message(cause));
}

std::string ChannelUri(const Address& address) {
  if (address.host.starts_with('[')) return "ipv6:" + address.Text();
  return (pki::IsIpAddress(address.host) ? "ipv4:" : "dns:///") +
         address.Text();
}

// Has a channel to a proxy send CONNECT. These are the arguments that gRPC
// derives from GRPC_ARG_HTTP_PROXY, which `no_proxy` in the environment would
// override, and which cannot hold a password with an `@`.
void Tunnel(const Address& to, const std::string& credentials,
            grpc::ChannelArguments& arguments) {
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, to.Text());
  arguments.SetString("grpc.http_connect_server", to.Text());
  if (credentials.empty()) return;
  arguments.SetString(
      "grpc.http_connect_headers",
      "Proxy-Authorization:Basic " + absl::Base64Escape(credentials));
}

}  // namespace

absl::Status CheckPlaintext(const Address& address, const Security& security) {
  if (!security.plaintext || security.plaintext_beyond_loopback ||
      address.IsLoopback()) {
    return absl::OkStatus();
  }
  return PlanError(
      "`", address.Text(),
      "` is not a loopback address, and the connection would not "
      "be encrypted. Use TLS, with an identity, or allow this with "
      "`plaintext_beyond_loopback`");
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> OpenChannel(
    const Target& target, const Security& security) {
  RETURN_IF_ERROR(CheckPlaintext(target.address, security));
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetString(GRPC_ARG_ADDRESS_HTTP_PROXY_ENABLED_ADDRESSES, "");
  // A DNS record must not reconfigure the channel.
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // A new channel must not inherit an older one's back-off.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS,
                   static_cast<int>(absl::ToInt64Milliseconds(std::clamp(
                       target.keepalive, absl::Seconds(1), absl::Hours(24)))));
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
  arguments.SetInt(kPingTimeoutArgument, kPingTimeoutMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  if (target.proxy) {
    RETURN_IF_ERROR(CheckPlaintext(target.proxy->address, security));
    Tunnel(target.address, target.proxy->credentials, arguments);
  }
  auto credentials = grpc::InsecureChannelCredentials();
  if (!security.plaintext) {
    ASSIGN_OR_RETURN(credentials, ClientTls(target, security.identity));
  }
  return grpc::CreateCustomChannel(
      ChannelUri(target.proxy ? target.proxy->address : target.address),
      credentials, arguments);
}

absl::StatusOr<RunningServer> StartServer(const ServerOptions& options) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  RunningServer running = {.address = options.listen};
  auto credentials = grpc::InsecureServerCredentials();
  if (!options.security.plaintext) {
    ASSIGN_OR_RETURN(const std::shared_ptr<ServerTls> tls,
                     ServerTls::Start(options));
    credentials = tls->credentials();
    running.tls = tls;
  }
  grpc::ServerBuilder builder;
  std::string failure = "cannot start the server";
  if (running.address) {
    Address& address = *running.address;
    failure = "cannot listen on " + address.Text();
    RETURN_IF_ERROR(CheckPlaintext(address, options.security));
    RETURN_IF_ERROR(WithPrefix(CheckCanBind(address), failure));
    builder.AddListeningPort(address.Text(), credentials, &address.port);
  }
  if (options.generic_service != nullptr) {
    builder.RegisterCallbackGenericService(options.generic_service);
  }
  // By default, two daemons could share a port and each get some of the calls.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kPingIntervalMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
  builder.AddChannelArgument(kPingTimeoutArgument, kPingTimeoutMs);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(
      GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
      kShortestPingIntervalMs);
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(
      kMaxServerThreads + options.lasting_calls));
  for (grpc::Service* service : options.services) {
    builder.RegisterService(service);
  }
  running.server = builder.BuildAndStart();
  if (running.server == nullptr) return absl::UnavailableError(failure);
  return running;
}

grpc::Status ToGrpc(const absl::Status& status) {
  if (status.ok()) return grpc::Status::OK;
  // A client drops a status of over 8 KiB, and an error may quote a long name.
  constexpr size_t kMaxBytes = 2000;
  std::string message = ToProto(status).message();
  if (message.size() > kMaxBytes) {
    size_t end = kMaxBytes;
    while ((message[end] & 0xC0) == 0x80) --end;  // Not within a character.
    message.replace(end, std::string::npos, "...");
  }
  return {static_cast<grpc::StatusCode>(status.code()), message};
}

absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()),
          status.error_message()};
}

}  // namespace insitu
