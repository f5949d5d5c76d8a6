#include "common/net/security.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <map>
#include <utility>

#include "absl/log/log.h"
#include "absl/strings/escaping.h"
#include "absl/synchronization/mutex.h"
#include "common/base/errors.h"
#include "common/net/call_check.h"
#include "common/net/endpoints.h"
#include "common/pki/certificate.h"
#include "grpc/grpc_security_constants.h"
#include "grpcpp/server_context.h"

namespace insitu {
namespace {

// Properties that the call check gives a connection. A peer can set none.
constexpr const char* kNameProperty = "insitu_name";
constexpr const char* kRoleProperty = "insitu_role";

constexpr std::array<std::string_view, 3> kOpenToAllRoles = {
    "/grpc.health.v1.Health/", "/grpc.reflection.v1.ServerReflection/",
    "/grpc.reflection.v1alpha.ServerReflection/"};

constexpr std::chrono::minutes kRefusalReportInterval(1);
constexpr size_t kMaxReportedCauses = 1024;

std::atomic<int> tls_servers = 0;

std::string_view View(const grpc::string_ref& text) {
  return {text.data(), text.size()};
}

// Empty if there is none.
std::string_view PropertyOf(const grpc::AuthContext& connection,
                            const char* name) {
  const std::vector<grpc::string_ref> values =
      connection.FindPropertyValues(name);
  return values.empty() ? std::string_view() : View(values[0]);
}

class CallCheck final : public grpc::AuthMetadataProcessor {
 public:
  explicit CallCheck(const ServerOptions& server)
      : identity_(server.security.identity),
        access_(server.access),
        on_refusal_(server.on_refusal) {}

  bool IsBlocking() const override { return false; }

  grpc::Status Process(const InputMetadata& metadata,
                       grpc::AuthContext* connection,
                       OutputMetadata* /*consumed*/,
                       OutputMetadata* /*response*/) override {
    const auto path = metadata.find(":path");
    return ToGrpc(
        Check(path == metadata.end() ? "" : View(path->second), *connection));
  }

 private:
  absl::Status Check(std::string_view method, grpc::AuthContext& connection) {
    const absl::StatusOr<Principal> caller = Identify(connection);
    if (!caller.ok()) {
      if (IsDueForReport(caller.status().message()) && on_refusal_) {
        on_refusal_(method, {}, caller.status());
      }
      return caller.status();
    }
    absl::Status status = CheckAccess(access_, method, *caller);
    if (!status.ok() && on_refusal_) on_refusal_(method, {*caller}, status);
    return status;
  }

  // Logs a cause that is new. Someone who has been shut out must not be able to
  // fill a log by calling again.
  bool IsDueForReport(std::string_view cause) {
    const auto now = std::chrono::steady_clock::now();
    absl::MutexLock lock(mutex_);
    if (const auto last = reported_.find(cause); last != reported_.end()) {
      if (now - last->second < kRefusalReportInterval) return false;
      last->second = now;
      return true;
    }
    if (reported_.size() >= kMaxReportedCauses) {
      std::erase_if(reported_, [&](const auto& each) {
        return now - each.second >= kRefusalReportInterval;
      });
      if (reported_.size() >= kMaxReportedCauses) return false;
    }
    reported_.emplace(cause, now);
    LOG(WARNING) << "refusing calls: " << cause;
    return true;
  }

  absl::StatusOr<Principal> Identify(grpc::AuthContext& connection) {
    // A connection's calls share its properties. They are written once, before
    // any of its handlers can run.
    absl::MutexLock lock(mutex_);
    ASSIGN_OR_RETURN(Principal caller, VerifyPeer(connection, *identity_));
    if (PropertyOf(connection, kRoleProperty).empty()) {
      connection.AddProperty(kNameProperty, caller.name);
      connection.AddProperty(kRoleProperty, std::string(RoleName(caller.role)));
    }
    return caller;
  }

  const std::shared_ptr<Identity> identity_;
  const std::vector<AccessRule> access_;
  const RefusalListener on_refusal_;
  absl::Mutex mutex_;
  // When each cause of an invalid certificate was last reported.
  std::map<std::string, std::chrono::steady_clock::time_point, std::less<>>
      reported_ ABSL_GUARDED_BY(mutex_);
};

Caller RelayedCaller(const grpc::ServerContextBase& call) {
  const auto& metadata = call.client_metadata();
  const auto named =
      metadata.find({kRelayedAnalystKey.data(), kRelayedAnalystKey.size()});
  const std::string_view name =
      named == metadata.end() ? "" : View(named->second);
  if (name.empty() && tls_servers == 0) return {.relayed = true};
  return {Principal{std::string(name), Role::kAnalyst}, /*relayed=*/true};
}

}  // namespace

TlsServerMark::TlsServerMark() { ++tls_servers; }
TlsServerMark::~TlsServerMark() { --tls_servers; }

std::shared_ptr<grpc::AuthMetadataProcessor> NewCallCheck(
    const ServerOptions& server) {
  return std::make_shared<CallCheck>(server);
}

absl::Status CheckAccess(const std::vector<AccessRule>& rules,
                         std::string_view method, const Principal& caller) {
  for (const std::string_view prefix : kOpenToAllRoles) {
    if (method.starts_with(prefix)) return absl::OkStatus();
  }
  const AccessRule* decisive = nullptr;
  for (const AccessRule& rule : rules) {
    if (method.starts_with(rule.prefix) &&
        (decisive == nullptr || rule.prefix.size() > decisive->prefix.size())) {
      decisive = &rule;
    }
  }
  if (decisive != nullptr &&
      std::ranges::count(decisive->roles, caller.role) > 0) {
    return absl::OkStatus();
  }
  return absl::PermissionDeniedError(absl::StrCat(
      pki::PrincipalText(caller), " may not call ", absl::CHexEscape(method),
      decisive == nullptr || decisive->roles.empty()
          ? ": no role may, at this daemon"
          : ": it needs the role " + pki::RolesText(decisive->roles)));
}

Caller CallerOf(const grpc::ServerContextBase& call) {
  const std::shared_ptr<const grpc::AuthContext> connection =
      call.auth_context();
  // gRPC gives every connection a security type, "insecure" included.
  const std::string_view security =
      connection == nullptr
          ? ""
          : PropertyOf(*connection, GRPC_TRANSPORT_SECURITY_TYPE_PROPERTY_NAME);
  if (security.empty()) return RelayedCaller(call);
  if (security == "insecure") return {};
  return {Principal{std::string(PropertyOf(*connection, kNameProperty)),
                    pki::ParseRole(PropertyOf(*connection, kRoleProperty))
                        .value_or(Role::kAnalyst)}};
}

// On a server, OpenSSL leaves the peer's own certificate out of its chain.
std::string PeerChain(const grpc::AuthContext& connection) {
  return absl::StrCat(
      PropertyOf(connection, GRPC_X509_PEM_CERT_PROPERTY_NAME),
      PropertyOf(connection, GRPC_X509_PEM_CERT_CHAIN_PROPERTY_NAME));
}

absl::StatusOr<Principal> VerifyPeer(const grpc::AuthContext& connection,
                                     Identity& identity) {
  const std::string chain = PeerChain(connection);
  if (chain.empty()) {
    return absl::UnauthenticatedError("the peer has shown no certificate");
  }
  return identity.Verify(chain);
}

}  // namespace insitu
