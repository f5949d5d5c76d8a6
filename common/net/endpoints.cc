#include "common/net/endpoints.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "common/base/errors.h"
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
constexpr int kMaxServerThreads = 512;
constexpr int kMaxPort = 65535;

bool IsLoopback(std::string_view host) {
  if (absl::ConsumePrefix(&host, "[") && absl::ConsumeSuffix(&host, "]")) {
    in6_addr v6;
    return inet_pton(AF_INET6, std::string(host).c_str(), &v6) == 1 &&
           IN6_IS_ADDR_LOOPBACK(&v6);
  }
  in_addr v4;
  return inet_pton(AF_INET, std::string(host).c_str(), &v4) == 1 &&
         ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

// gRPC does not say why it could not listen, so this tries the same.
absl::Status CheckCanBind(const Address& address) {
  const std::string host(
      absl::StripSuffix(absl::StripPrefix(address.host, "["), "]"));
  const addrinfo hints = {.ai_flags = AI_NUMERICHOST,
                          .ai_socktype = SOCK_STREAM};
  addrinfo* info = nullptr;
  if (getaddrinfo(host.c_str(), absl::StrCat(address.port).c_str(), &hints,
                  &info) != 0) {
    return absl::InvalidArgumentError("the address is malformed");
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

}  // namespace

absl::StatusOr<Address> Address::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  Address address;
  if (colon == std::string_view::npos ||
      !absl::SimpleAtoi(text.substr(colon + 1), &address.port) ||
      address.port < 0 || address.port > kMaxPort) {
    return PlanError("`", text, "` is not HOST:PORT, as in 127.0.0.1:7000");
  }
  const std::string_view host = text.substr(0, colon);
  if (host == "localhost") return address;
  if (!IsLoopback(host) || (host.starts_with('[') != host.ends_with(']'))) {
    return PlanError(
        "`", text,
        "` is not a loopback address. Connections are not "
        "encrypted, so only 127.0.0.1, [::1] or localhost will do");
  }
  address.host = host;
  return address;
}

std::string Address::Text() const { return absl::StrCat(host, ":", port); }

absl::StatusOr<std::shared_ptr<grpc::Channel>> OpenChannel(const Target& target,
                                                           const Security&) {
  const Address& address = target.address;
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // A new channel must not inherit an older one's back-off.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingIntervalMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  const char* scheme = address.host.starts_with('[') ? "ipv6:" : "ipv4:";
  return grpc::CreateCustomChannel(
      scheme + address.Text(), grpc::InsecureChannelCredentials(), arguments);
}

absl::StatusOr<RunningServer> StartServer(const ServerOptions& options) {
  const Address address = options.listen.value_or(Address());
  const std::string failure = "cannot listen on " + address.Text();
  RETURN_IF_ERROR(WithPrefix(CheckCanBind(address), failure));
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  RunningServer running = {.address = options.listen};
  grpc::ServerBuilder builder;
  if (running.address) {
    builder.AddListeningPort(address.Text(), grpc::InsecureServerCredentials(),
                             &running.address->port);
  }
  if (options.generic_service != nullptr)
    builder.RegisterCallbackGenericService(options.generic_service);
  // By default, two daemons could share a port and each get some of the calls.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kPingIntervalMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(
      GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
      kPingIntervalMs / 2);
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  builder.SetResourceQuota(
      grpc::ResourceQuota().SetMaxThreads(kMaxServerThreads));
  for (grpc::Service* service : options.services)
    builder.RegisterService(service);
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
