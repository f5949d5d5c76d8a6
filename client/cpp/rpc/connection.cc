#include "client/cpp/rpc/connection.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/program/value_codec.h"

namespace insitu::sdk::internal {
namespace {

constexpr std::string_view kOutagePayload = "insitu/outage";
constexpr std::string_view kDoctorHint =
    ". `insitu doctor` checks a connection step by step";

// gRPC reports a failed connection only as text.
std::string InPlainWords(std::string_view text) {
  // Our own verdict on the server's certificate follows this.
  constexpr std::string_view kMark = "with error: UNAUTHENTICATED: ";
  if (const size_t at = text.find(kMark); at != std::string_view::npos) {
    return std::string(text.substr(at + kMark.size()));
  }
  constexpr auto kMeanings = std::to_array<std::pair<const char*, const char*>>(
      {{"certificate has expired",
        "its certificate has expired, or this machine's clock is wrong"},
       {"certificate is not yet valid",
        "its certificate is not valid yet; check this machine's clock"},
       {"certificate verify failed",
        "its certificate is not from the CA in the identity's ca.pem"},
       {"wrong version number",
        "it does not speak TLS; a daemon with `plaintext: true` is reached "
        "without an identity"},
       {"protocol version", "it does not speak TLS 1.3"},
       {"errors resolving", "its name does not resolve"},
       {"Socket closed", "it closed the connection"},
       {"Connection reset", "it closed the connection"},
       {"Broken pipe", "it closed the connection"}});
  for (const auto& [words, meaning] : kMeanings) {
    if (absl::StrContains(text, words)) return meaning;
  }
  return std::string(text);
}

// The call can end before its channel knows that the connection has.
bool WasCut(std::string_view grpc_words) {
  return absl::StartsWith(grpc_words, "Stream removed") ||
         absl::StartsWith(grpc_words, "Socket closed") ||
         absl::StartsWith(grpc_words, "recvmsg:") ||
         absl::StartsWith(grpc_words, "sendmsg:");
}

absl::Status WithOutage(absl::Status status, Outage outage) {
  status.SetPayload(kOutagePayload,
                    absl::Cord(std::string(1, static_cast<char>(outage))));
  return status;
}

Outage OutageIn(std::string_view grpc_words) {
  for (const char* lasting : {"UNAUTHENTICATED", "certificate",
                              "wrong version number", "protocol version"}) {
    if (absl::StrContains(grpc_words, lasting)) return Outage::kNone;
  }
  return absl::StartsWith(grpc_words, "failed to connect") ||
                 absl::StrContains(grpc_words, "errors resolving")
             ? Outage::kNotReached
             : Outage::kCutOff;
}

// A gRPC status has only its text, in which a policy writes "(RULE).".
std::string RuleNamedIn(std::string_view message) {
  for (const char* rule : {"analysts", "expires"}) {
    if (absl::StrContains(message, absl::StrCat("(", rule, ")."))) return rule;
  }
  return absl::StrContains(message, "role") ? "role" : "";
}

}  // namespace

Outage OutageOf(const absl::Status& status) {
  const std::optional<absl::Cord> payload = status.GetPayload(kOutagePayload);
  return payload ? static_cast<Outage>((*payload)[0]) : Outage::kNone;
}

int64_t CallLimits::TimeoutMs() const {
  if (!has_timeout) return 0;
  return std::max<int64_t>(1,
                           absl::ToInt64Milliseconds(deadline - absl::Now()));
}

absl::StatusOr<CallLimits> CallLimits::Of(const RunOptions& options) {
  const absl::Duration timeout = options.timeout.value_or(kWorkTimeout);
  if (timeout <= absl::ZeroDuration()) {
    return PlanError("the timeout must be positive, not ",
                     absl::FormatDuration(timeout));
  }
  return CallLimits{absl::Now() + std::min(timeout, kLongestTimeout),
                    options.stop, options.timeout.has_value()};
}

absl::StatusOr<std::unique_ptr<Connection>> Connection::Open(
    std::string_view address, std::vector<Role> roles,
    const ConnectOptions& options, std::string service) {
  Target target = {.roles = std::move(roles)};
  ASSIGN_OR_RETURN(target.address, Address::Parse(address));
  Security security = {
      .plaintext = options.identity.empty(),
      .plaintext_beyond_loopback = options.plaintext_beyond_loopback};
  if (!security.plaintext) {
    ASSIGN_OR_RETURN(security.identity, Identity::Load(options.identity));
  }
  auto connection = std::make_unique<Connection>(
      std::move(target), std::move(security), options.site, std::move(service));
  {
    absl::MutexLock lock(connection->mutex_);
    RETURN_IF_ERROR(connection->Reopen());
  }
  return connection;
}

Connection::Connection(Target target, Security security, std::string site,
                       std::string service)
    : target_(std::move(target)),
      security_(std::move(security)),
      site_(std::move(site)),
      service_(std::move(service)) {}

absl::Status Connection::Reopen() {
  if (security_.identity) files_ = security_.identity->Files();
  ASSIGN_OR_RETURN(channel_, OpenChannel(target_, security_));
  return absl::OkStatus();
}

// A channel that has failed would wait out its back-off, and miss a restart.
// One that has not would miss a renewed certificate or a new revocation.
std::shared_ptr<grpc::Channel> Connection::Channel() {
  absl::MutexLock lock(mutex_);
  if (channel_->GetState(/*try_to_connect=*/false) ==
          GRPC_CHANNEL_TRANSIENT_FAILURE ||
      (security_.identity && security_.identity->Files() != files_)) {
    Reopen().IgnoreError();  // What it checks was the same in Open.
  }
  return channel_;
}

absl::Status Connection::Unreachable(std::string_view grpc_words) const {
  const std::string address = target_.address.Text();
  if (absl::StrContains(grpc_words, "Connection refused")) {
    return WithOutage(absl::UnavailableError("nothing answers at " + address),
                      Outage::kNotReached);
  }
  std::string cause = InPlainWords(grpc_words);
  Outage outage = OutageIn(grpc_words);
  if (security_.plaintext) {
    cause += ". If it uses TLS, give an identity";
  } else if (const auto own = security_.identity->Verify(
                 security_.identity->Files()->certificates);
             !own.ok()) {
    cause = own.status().message();
    outage = Outage::kNone;
  }
  return WithOutage(absl::UnavailableError(absl::StrCat(
                        "cannot reach ", address, ": ", cause, kDoctorHint)),
                    outage);
}

void Connection::WriteModel(v1::LoadModelRequest request, std::string_view onnx,
                            grpc::ClientWriter<v1::LoadModelRequest>& stream) {
  request.set_size(onnx.size());
  do {
    request.set_chunk(onnx.substr(0, kChunkBytes));
    onnx.remove_prefix(request.chunk().size());
    if (!stream.Write(request)) return;
    request.Clear();
  } while (!onnx.empty());
  stream.WritesDone();
}

Connection::Call::Call(Connection& connection, const CallLimits& limits)
    : connection_(connection),
      channel_(connection.Channel()),
      limits_(limits),
      on_stop_(limits.stop, [this] { context_.TryCancel(); }) {
  context_.set_deadline(absl::ToChronoTime(limits.deadline));
  const std::string& site = connection.site_;
  if (site.empty()) return;
  const bool is_plain = std::ranges::all_of(site, absl::ascii_isgraph);
  context_.AddMetadata(is_plain ? "insitu-site" : "insitu-site-bin", site);
}

absl::Status Connection::Call::Outcome(const grpc::Status& status) {
  absl::Status outcome = FromGrpc(status);
  if (outcome.ok()) return outcome;
  const std::string address = connection_.target_.address.Text();
  if (limits_.stop.stop_requested()) {
    return absl::CancelledError("the call was cancelled");
  }
  if (absl::IsUnavailable(outcome) &&
      absl::StartsWith(outcome.message(), "the coordinator is stopping")) {
    return WithOutage(outcome, Outage::kStopping);
  }
  if (absl::IsUnavailable(outcome) &&
      (WasCut(outcome.message()) ||
       channel_->GetState(/*try_to_connect=*/false) != GRPC_CHANNEL_READY)) {
    return connection_.Unreachable(outcome.message());
  }
  if (absl::IsUnauthenticated(outcome)) {
    return absl::UnauthenticatedError(
        absl::StrCat(address, " refused the certificate: ",
                     absl::StripSuffix(outcome.message(), "."), kDoctorHint));
  }
  if (absl::IsUnimplemented(outcome) && outcome.message().empty()) {
    return absl::UnavailableError(
        absl::StrCat("what answers at ", address, " is not ",
                     connection_.service_, ", or is too old for this call"));
  }
  if (absl::IsDeadlineExceeded(outcome) && absl::Now() >= limits_.deadline) {
    return absl::DeadlineExceededError(address + " did not answer in time");
  }
  // A daemon's own errors about a job come in its answer, and not as a status.
  if (absl::IsUnavailable(outcome) || absl::IsCancelled(outcome)) {
    outcome = WithOutage(outcome, Outage::kCutOff);
  }
  ErrorDetail detail;
  if (!connection_.site_.empty()) detail.sites = {connection_.site_};
  if (absl::IsPermissionDenied(outcome))
    detail.rule = RuleNamedIn(outcome.message());
  return WithDetail(outcome, detail);
}

}  // namespace insitu::sdk::internal
