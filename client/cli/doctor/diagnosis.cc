#include "client/cli/doctor/diagnosis.h"

#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "client/cli/doctor/handshake.h"
#include "common/base/errors.h"
#include "common/config/network_config.h"
#include "common/pki/certificate.h"
#include "grpcpp/generic/generic_stub.h"
#include "insitu/v1/link.grpc.pb.h"

namespace insitu::cli::doctor {
namespace {

constexpr absl::Duration kExpiryNotice = absl::Hours(30 * 24);

// Calls that change nothing, and take an empty request.
constexpr std::string_view kHealthCall = "/grpc.health.v1.Health/Check";
constexpr std::string_view kCoordinatorCall =
    "/insitu.v1.Coordinator/ListSites";
constexpr std::string_view kWorkerCall = "/insitu.v1.Worker/ListModels";
// Closed before it registers, it displaces no running worker.
constexpr std::string_view kLinkCall = "/insitu.v1.Link/Open";
// Closed before it says hello, it is given no work.
constexpr std::string_view kJoinCall = "/insitu.v1.Link/Join";

std::string_view CallToCoordinator(Role caller) {
  if (caller == Role::kSite) return kLinkCall;
  return caller == Role::kPool ? kJoinCall : kCoordinatorCall;
}

std::string_view SuccessText(std::string_view method) {
  if (method == kLinkCall) return "it lists this site as one that dials in";
  return method == kJoinCall ? "it lets this worker join its pool"
                             : "it answers a call";
}

grpc::Status TryCall(const std::shared_ptr<grpc::Channel>& channel,
                     std::string_view method, grpc::ClientContext& context) {
  if (method == kLinkCall || method == kJoinCall) {
    const auto stub = v1::Link::NewStub(channel);
    const auto stream =
        method == kLinkCall ? stub->Open(&context) : stub->Join(&context);
    stream->WritesDone();
    for (v1::LinkMessage ignored; stream->Read(&ignored);) continue;
    return stream->Finish();
  }
  const grpc::Slice nothing;
  const grpc::ByteBuffer request(&nothing, 1);
  grpc::ByteBuffer response;
  grpc::Status outcome;
  // A callback would leave the channel to a thread that may outlive main().
  grpc::CompletionQueue queue;
  grpc::GenericStub stub(channel);
  const auto call =
      stub.PrepareUnaryCall(&context, std::string(method), request, &queue);
  call->StartCall();
  call->Finish(&response, &outcome, &outcome);
  queue.Shutdown();
  void* tag = nullptr;
  for (bool ok = false; queue.Next(&tag, &ok);) continue;
  return outcome;
}

Problem CallProblem(const absl::Status& status, const Target& target,
                    std::string_view method) {
  const std::string detail =
      absl::StrCat("the daemon says: ", status.message());
  if (absl::IsUnauthenticated(status)) {
    return {absl::StrContains(detail, "has been revoked") ? "revoked"
                                                          : "refused_by_peer",
            detail, "You need a new key and certificate from the CA."};
  }
  if (absl::IsPermissionDenied(status) && method == kLinkCall) {
    return {"site_not_listed", detail,
            "The coordinator's operator must list the site as `dials_in` under "
            "`sites`, and restart the coordinator."};
  }
  if (absl::IsPermissionDenied(status)) {
    return {"role", detail, "Use an identity with that role."};
  }
  if (absl::IsUnimplemented(status)) {
    return {"role",
            absl::StrCat("what answers at ", target.address.Text(),
                         " is not a ", pki::RolesText(target.roles)),
            "Check the host and the port."};
  }
  return {"call_failed", absl::StrCat("a call fails: ", status.message()),
          "The daemon's log may say more. A proxy must let HTTP/2 through."};
}

class Doctor {
 public:
  explicit Doctor(absl::Duration patience) : patience_(patience) {}

  Report TakeReport() { return std::move(report_); }

  void ExamineDaemon(const std::filesystem::path& file) {
    report_.Begin(file.string());
    const absl::Status status = ExamineConfig(file);
    if (status.ok()) return;
    report_.Begin(file.string());
    report_.Fail("config", {"config", std::string(status.message()),
                            "The daemon will not start until this is mended."});
  }

  void ExamineAsClient(const Target& target,
                       const std::filesystem::path& identity,
                       bool plaintext_beyond_loopback) {
    security_ = {.plaintext = identity.empty(),
                 .plaintext_beyond_loopback = plaintext_beyond_loopback};
    if (!identity.empty()) {
      report_.Begin(identity.string());
      if (!CheckIdentity(identity)) return;
      security_.identity = Identity::Load(identity).value_or(nullptr);
    }
    const Role own = security_.identity ? security_.identity->principal().role
                                        : Role::kAnalyst;
    if (target.roles[0] == Role::kCoordinator) {
      Examine(target, CallToCoordinator(own));
    } else {
      Examine(target, own == Role::kCoordinator ? kHealthCall : kWorkerCall);
    }
  }

 private:
  // False if the identity cannot be used.
  bool CheckIdentity(const std::filesystem::path& path) {
    absl::StatusOr<pki::IdentityFolder> opened =
        pki::IdentityFolder::Open(path);
    if (!opened.ok()) {
      return report_.Fail(
          "identity", {"identity", std::string(opened.status().message()),
                       "The folder needs key.pem, from `insitu pki request`, "
                       "and the cert.pem and ca.pem that answered it."});
    }
    pki::IdentityFolder& folder = folder_.emplace(*std::move(opened));
    for (std::string& warning : folder.TakeWarnings()) {
      report_.Fail("identity", {"identity", std::move(warning),
                                "This alone stops no connection."});
    }
    const pki::Verdict own = folder.CheckOwn();
    if (!own.ok()) {
      return report_.Fail("identity", CertificateProblem(own, /*is_own=*/true));
    }
    report_.Pass("identity",
                 absl::StrCat("we are ", pki::PrincipalText(own.principal),
                              ", until ", pki::TimeText(own.until)));
    if (own.until - absl::Now() < kExpiryNotice) {
      report_.Note("identity", "that is soon: renew the certificate");
    }
    return true;
  }

  // As the daemon that it is for would see it. Only a worker has a name.
  static absl::StatusOr<ConfigNode> LoadConfig(
      const std::filesystem::path& file) {
    ASSIGN_OR_RETURN(ConfigNode root, ConfigNode::Load(file));
    if (!root.Has("sites")) {
      ASSIGN_OR_RETURN(
          root,
          ConfigNode::Load(file, EnvironmentOverrides(DaemonKind::kWorker)));
      if (root.Has("name")) return root;
    }
    return ConfigNode::Load(file,
                            EnvironmentOverrides(DaemonKind::kCoordinator));
  }

  // Returns what is wrong with the file, and reports all else.
  absl::Status ExamineConfig(const std::filesystem::path& file) {
    ASSIGN_OR_RETURN(const ConfigNode root, LoadConfig(file));
    std::filesystem::path identity;
    RETURN_IF_ERROR(root["identity"].Read(identity));
    if (!identity.empty() && !CheckIdentity(identity)) return absl::OkStatus();
    RETURN_IF_ERROR(root["name"].Read(site_));
    Role role = site_.empty() ? Role::kCoordinator : Role::kSite;
    if (root.Has("pool")) role = Role::kPool;
    ASSIGN_OR_RETURN(const NetworkConfig network,
                     NetworkConfig::Read(root, role));
    security_ = network.security;
    report_.Pass("config", "its network settings are sound");
    ExamineOwnPort(network, role);
    if (network.coordinator)
      Examine(*network.coordinator,
              role == Role::kPool ? kJoinCall : kLinkCall);
    ASSIGN_OR_RETURN(const std::vector<ConfigNode> sites,
                     root["sites"].Entries());
    for (const ConfigNode& site : sites) {
      RETURN_IF_ERROR(ExamineSite(site));
    }
    return absl::OkStatus();
  }

  void ExamineOwnPort(const NetworkConfig& network, Role role) {
    if (!network.listen) return;
    Target self = {network.advertise.value_or(*network.listen), {role}};
    if (self.address.host == "0.0.0.0") self.address.host = "127.0.0.1";
    if (self.address.host == "[::]") self.address.host = "[::1]";
    bool may_dial = true;
    if (!security_.plaintext) {
      self.name = security_.identity->principal().name;
      const auto own =
          pki::CertificateInfo::Of(security_.identity->Files()->certificates);
      may_dial = own.ok() && own->may_dial;
    }
    if (self.address.port != 0 && may_dial) {
      Examine(self, kHealthCall);
      return;
    }
    report_.Note("port", may_dial
                             ? "its own is not checked: it is chosen at start"
                             : "its own is not checked: the certificate "
                               "is not for TLS clients");
  }

  absl::Status ExamineSite(const ConfigNode& site) {
    std::string text;
    RETURN_IF_ERROR(site.Read(text));
    if (text == "dials_in") {
      report_.Begin(pki::PrincipalText({site.key(), Role::kSite}));
      report_.Note("port", "it dials in; run `insitu doctor` at the site");
      return absl::OkStatus();
    }
    Target target = {.roles = {Role::kSite}, .name = site.key()};
    RETURN_IF_ERROR(site.Require());
    RETURN_IF_ERROR(site.Read(target.address));
    Examine(target, security_.plaintext ? kWorkerCall : kHealthCall);
    return absl::OkStatus();
  }

  void Examine(const Target& target, std::string_view method) {
    const Role role = target.roles[0];
    report_.Begin(absl::StrCat(target.name.empty()
                                   ? std::string(RoleName(role))
                                   : pki::PrincipalText({target.name, role}),
                               " at ", target.address.Text()));
    const auto channel = OpenChannel(target, security_);
    if (!channel.ok()) {
      report_.Fail("tls", {"config", std::string(channel.status().message()),
                           "No connection was tried."});
      return;
    }
    const bool has_tls = !security_.plaintext && folder_;
    if (!CheckConnection(target, has_tls ? &*folder_ : nullptr, patience_,
                         report_)) {
      return;
    }
    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(absl::Now() + patience_));
    if (method == kLinkCall && !has_tls) {
      context.AddMetadata("insitu-site-bin", site_);
    }
    const absl::Status status = FromGrpc(TryCall(*channel, method, context));
    if (!status.ok()) {
      report_.Fail("call", CallProblem(status, target, method));
      return;
    }
    report_.Pass("call", std::string(SuccessText(method)));
  }

  const absl::Duration patience_;
  Report report_;
  std::optional<pki::IdentityFolder> folder_;
  Security security_;
  std::string site_;  // A worker's `name`.
};

}  // namespace

Report DiagnoseDaemon(const std::filesystem::path& config,
                      absl::Duration patience) {
  Doctor doctor(patience);
  doctor.ExamineDaemon(config);
  return doctor.TakeReport();
}

Report DiagnoseTarget(const Target& target,
                      const std::filesystem::path& identity,
                      bool plaintext_beyond_loopback, absl::Duration patience) {
  Doctor doctor(patience);
  doctor.ExamineAsClient(target, identity, plaintext_beyond_loopback);
  return doctor.TakeReport();
}

}  // namespace insitu::cli::doctor
