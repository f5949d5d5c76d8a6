#include "common/net/tls.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "absl/log/log.h"
#include "absl/synchronization/notification.h"
#include "common/base/errors.h"
#include "common/net/call_check.h"
#include "common/pki/certificate.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/security/server_credentials.h"
#include "openssl/crypto.h"

namespace insitu {
namespace {

namespace tls = grpc::experimental;

constexpr absl::Duration kIdentityPollInterval = absl::Milliseconds(250);

// gRPC's threads may still be closing connections while the process exits, so
// OpenSSL must not free its state then. This has to come before its first use.
[[maybe_unused]] const int kOpenSslOutlivesExit =
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);

absl::Status Provide(const IdentityFiles& files,
                     tls::InMemoryCertificateProvider& provider) {
  RETURN_IF_ERROR(provider.UpdateRoot(files.authorities));
  return provider.UpdateIdentityKeyCertPair(
      std::vector<tls::IdentityKeyOrSignerCertPair>{
          {files.key, files.certificates}});
}

void RequireTls13(tls::TlsCredentialsOptions& options) {
  options.set_min_tls_version(grpc_tls_version::TLS1_3);
  options.set_max_tls_version(grpc_tls_version::TLS1_3);
}

// Runs after gRPC has checked the chain, and before any call is sent.
class TargetVerifier final : public tls::ExternalCertificateVerifier {
 public:
  TargetVerifier(Target target, std::shared_ptr<Identity> identity)
      : target_(std::move(target)), identity_(std::move(identity)) {}

  bool Verify(tls::TlsCustomVerificationCheckRequest* request,
              std::function<void(grpc::Status)> /*callback*/,
              grpc::Status* outcome) override {
    const grpc::string_ref chain = request->peer_cert_full_chain();
    *outcome = ToGrpc(Check({chain.data(), chain.size()}));
    return true;
  }

  void Cancel(tls::TlsCustomVerificationCheckRequest* /*request*/) override {}

 private:
  absl::Status Check(std::string_view chain) const {
    ASSIGN_OR_RETURN(const Principal server, identity_->Verify(chain));
    return CheckIsTarget(target_, server, chain);
  }

  const Target target_;
  const std::shared_ptr<Identity> identity_;
};

class FollowingServerTls final : public ServerTls {
 public:
  explicit FollowingServerTls(std::shared_ptr<Identity> identity)
      : identity_(std::move(identity)), files_(identity_->Files()) {}

  ~FollowingServerTls() override {
    stopping_.Notify();
    if (thread_.joinable()) thread_.join();
  }

  absl::Status Prepare(const ServerOptions& server) {
    RETURN_IF_ERROR(Provide(*files_, *provider_));
    ASSIGN_OR_RETURN(tls::TlsServerCredentialsOptions options,
                     tls::TlsServerCredentialsOptions::Create(provider_));
    options.set_root_certificate_provider(provider_);
    RequireTls13(options);
    // Revocation is left to each call, whose refusal can give the reason.
    options.set_cert_request_type(
        GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
    credentials_ = tls::TlsServerCredentials(options);
    if (credentials_ == nullptr)
      return absl::InternalError("cannot set up TLS");
    credentials_->SetAuthMetadataProcessor(NewCallCheck(server));
    thread_ = std::thread([this] { Follow(); });
    return absl::OkStatus();
  }

  std::shared_ptr<grpc::ServerCredentials> credentials() const override {
    return credentials_;
  }

 private:
  void Follow() {
    while (!stopping_.WaitForNotificationWithTimeout(kIdentityPollInterval)) {
      std::shared_ptr<const IdentityFiles> files = identity_->Files();
      if (files == files_) continue;
      files_ = std::move(files);
      const absl::Status status = Provide(*files_, *provider_);
      if (status.ok()) {
        LOG(INFO) << "read the identity folder again";
      } else {
        LOG(ERROR) << "cannot use the new certificates: " << status.message();
      }
    }
  }

  const TlsServerMark mark_;
  const std::shared_ptr<Identity> identity_;
  std::shared_ptr<const IdentityFiles> files_;
  const std::shared_ptr<tls::InMemoryCertificateProvider> provider_ =
      std::make_shared<tls::InMemoryCertificateProvider>();
  std::shared_ptr<grpc::ServerCredentials> credentials_;
  absl::Notification stopping_;
  std::thread thread_;
};

}  // namespace

absl::Status CheckIsTarget(const Target& target, const Principal& server,
                           std::string_view certificates) {
  const std::string start =
      absl::StrCat("what answers at ", target.address.Text(), " is ",
                   pki::PrincipalText(server), ", not ");
  if (std::ranges::count(target.roles, server.role) == 0) {
    return absl::UnauthenticatedError(absl::StrCat(
        start, "a daemon with the role ", pki::RolesText(target.roles)));
  }
  if (target.name.empty()) {
    return pki::CheckCoversHost(certificates, target.address.BareHost());
  }
  if (server.name == target.name) return absl::OkStatus();
  return absl::UnauthenticatedError(absl::StrCat(start, "`", target.name, "`"));
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> ClientTls(
    const Target& target, const std::shared_ptr<Identity>& identity) {
  if (identity == nullptr) return PlanError("TLS needs an identity");
  const auto provider = std::make_shared<tls::InMemoryCertificateProvider>();
  RETURN_IF_ERROR(Provide(*identity->Files(), *provider));
  tls::TlsChannelCredentialsOptions options;
  options.set_root_certificate_provider(provider);
  options.set_identity_certificate_provider(provider);
  RequireTls13(options);
  options.set_certificate_verifier(
      tls::ExternalCertificateVerifier::Create<TargetVerifier>(target,
                                                               identity));
  options.set_check_call_host(false);
  const std::string host = target.address.BareHost();
  options.set_sni_override(pki::IsIpAddress(host) ? "" : host);
  auto credentials = tls::TlsCredentials(options);
  if (credentials == nullptr) return absl::InternalError("cannot set up TLS");
  return credentials;
}

absl::StatusOr<std::shared_ptr<ServerTls>> ServerTls::Start(
    const ServerOptions& server) {
  const std::shared_ptr<Identity>& identity = server.security.identity;
  if (identity == nullptr) return PlanError("TLS needs an identity");
  auto following = std::make_shared<FollowingServerTls>(identity);
  RETURN_IF_ERROR(following->Prepare(server));
  return following;
}

}  // namespace insitu
