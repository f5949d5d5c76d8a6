#include "server/coordinator/dial_in_service.h"

#include <utility>

#include "absl/log/log.h"
#include "common/base/errors.h"
#include "common/net/endpoints.h"
#include "server/daemon/log_text.h"
#include "server/daemon/unguessable_id.h"

namespace insitu {
namespace {

// Each holds one of the server's threads. A site needs one for its link, and
// one for each relayed call.
constexpr int kMaxSilentStreamsPerSite = kMaxRelaysPerSite + 8;
// In plain text, the sites cannot be told apart yet.
constexpr int kMaxSilentAnonymousStreams = kMaxRelays + 32;
constexpr size_t kMaxInstanceBytes = 64;

std::string InstanceOf(const grpc::ServerContext& context) {
  const auto entry = context.client_metadata().find(kInstanceKey);
  if (entry == context.client_metadata().end()) return "";
  const grpc::string_ref id = entry->second.substr(0, kMaxInstanceBytes);
  return {id.data(), id.size()};
}

}  // namespace

DialInService::DialInService(Membership& membership, PoolMembers& pool,
                             Security security)
    : membership_(membership), pool_(pool), security_(std::move(security)) {}

absl::Status DialInService::CheckListed(const std::string& site) {
  const std::shared_ptr<const ClusterSnapshot> cluster = membership_.Snapshot();
  const auto listed = cluster->sites.find(site);
  if (listed != cluster->sites.end() && listed->second.dials_in) {
    return absl::OkStatus();
  }
  return absl::PermissionDeniedError(absl::StrCat(
      "the coordinator's `sites` ",
      listed == cluster->sites.end() ? "does not list `"
                                     : "has an address for `",
      site, "`; a site that dials in must be listed as `dials_in`"));
}

template <typename Message>
absl::StatusOr<const Message*> DialInService::FirstMessage(
    const std::string& caller, AcceptedCall<Message>& call) {
  {
    absl::MutexLock lock(mutex_);
    if (silent_streams_[caller] == (security_.plaintext
                                        ? kMaxSilentAnonymousStreams
                                        : kMaxSilentStreamsPerSite)) {
      return absl::ResourceExhaustedError(
          "too many of the caller's streams have sent nothing yet");
    }
    ++silent_streams_[caller];
  }
  const Message* first = call.Peek();
  absl::MutexLock lock(mutex_);
  --silent_streams_[caller];
  RETURN_IF_ERROR(call.guard().verdict());
  return first;
}

template <typename Message>
absl::StatusOr<const Message*> DialInService::FirstOfSite(
    const std::string& site, AcceptedCall<Message>& call) {
  if (!security_.plaintext) {
    RETURN_IF_ERROR(CheckListed(site));
  }
  return FirstMessage(site, call);
}

absl::Status DialInService::ServeLink(grpc::ServerContext& context,
                                      AcceptedCall<v1::LinkMessage>& call) {
  const std::string caller = CallerOf(context).name();
  ASSIGN_OR_RETURN(const v1::LinkMessage* first, FirstOfSite(caller, call));
  if (first == nullptr) {
    ASSIGN_OR_RETURN(const std::optional<std::string> named,
                     SiteNamedBy(context));
    return security_.plaintext && named ? CheckListed(*named)
                                        : absl::OkStatus();
  }
  if (!first->has_registration() || !first->values().empty()) {
    return PlanError("a link must begin with a registration");
  }
  const std::string site =
      security_.plaintext ? first->registration().name() : caller;
  RETURN_IF_ERROR(CheckListed(site));
  absl::Status valid = CheckRegistration(site, first->registration());
  if (!valid.ok()) {
    membership_.NoteProblem(site, valid.message());
    return valid;
  }
  RETURN_IF_ERROR(seats_.Take(site, InstanceOf(context), call.guard()));
  call.Accept();
  GrpcTransport transport(call, call);
  membership_.ServeLink(site, transport, [&](absl::Status ended) {
    absl::Status reason = call.guard().verdict();
    if (!reason.ok()) return reason;
    if (!absl::IsUnavailable(ended)) return ended;
    return absl::UnavailableError(
        "its link ended, and it has not dialled in again");
  });
  seats_.Leave(site);
  return absl::OkStatus();
}

grpc::Status DialInService::Open(
    grpc::ServerContext* context,
    AcceptedCall<v1::LinkMessage>::Stream* stream) {
  AcceptedCall<v1::LinkMessage> call(security_, *context, *stream);
  return LogRefusal(*context, ServeLink(*context, call));
}

absl::Status DialInService::ServePoolLink(grpc::ServerContext& context,
                                          AcceptedCall<v1::LinkMessage>& call) {
  // No site's name has a line break, so these streams cannot crowd a site's
  // out.
  ASSIGN_OR_RETURN(
      const v1::LinkMessage* first,
      FirstMessage(absl::StrCat("pool\n", CallerOf(context).name()), call));
  v1::LinkMessage hello;
  if (first == nullptr || !call.Read(&hello)) return absl::OkStatus();
  GrpcTransport transport(call, call);
  return pool_.Serve(
      hello, transport, [&] { call.Accept(); },
      [&](const absl::Status& ended) {
        absl::Status reason = call.guard().verdict();
        reason.Update(ended);
        return reason;
      });
}

grpc::Status DialInService::Join(
    grpc::ServerContext* context,
    AcceptedCall<v1::LinkMessage>::Stream* stream) {
  AcceptedCall<v1::LinkMessage> call(security_, *context, *stream);
  return LogRefusal(*context, ServePoolLink(*context, call));
}

grpc::Status DialInService::LogRefusal(const grpc::ServerContext& context,
                                       const absl::Status& refusal) {
  absl::MutexLock lock(mutex_);
  if (!refusal.ok() &&
      logged_.IsNew(absl::StrCat(InstanceOf(context), refusal.message()))) {
    LOG(WARNING) << "refused a link from " << ForLog(context.peer()) << ": "
                 << ForLog(refusal.message());
  }
  return ToGrpc(refusal);
}

absl::Status DialInService::HandOver(const std::string& caller,
                                     AcceptedCall<v1::RelayFrame>& call) {
  RETURN_IF_ERROR(FirstOfSite(caller, call).status());
  v1::RelayFrame frame;
  if (!call.Read(&frame)) return PlanError("there is no ticket");
  std::shared_ptr<Ticket> ticket;
  {
    absl::MutexLock lock(mutex_);
    const auto entry = tickets_.find(frame.ticket());
    if (entry == tickets_.end() ||
        (!security_.plaintext && entry->second->site != caller)) {
      return absl::PermissionDeniedError("the site has no such ticket");
    }
    ticket = std::move(entry->second);
    tickets_.erase(entry);
    ticket->stream = &call;
  }
  ticket->used.WaitForNotification();
  return absl::OkStatus();
}

grpc::Status DialInService::Relay(
    grpc::ServerContext* context,
    AcceptedCall<v1::RelayFrame>::Stream* stream) {
  AcceptedCall<v1::RelayFrame> call(security_, *context, *stream);
  return ToGrpc(HandOver(CallerOf(*context).name(), call));
}

absl::Status DialInService::WithStream(const std::string& site,
                                       const std::stop_token& stop,
                                       UseStream use) {
  ASSIGN_OR_RETURN(const std::string id, UnguessableId());
  ASSIGN_OR_RETURN(const std::shared_ptr<WorkerLink> link,
                   membership_.WorkerLinkTo(site));
  const auto ticket = std::make_shared<Ticket>(site);
  {
    absl::MutexLock lock(mutex_);
    tickets_[id] = ticket;
  }
  const absl::Time give_up = absl::Now() + kFirstMessageTimeout;
  auto has_stream = [&] { return ticket->stream != nullptr; };
  auto is_worth_waiting = [&] {
    return !stop.stop_requested() && absl::Now() < give_up &&
           membership_.WorkerLinkTo(site).value_or(nullptr) == link;
  };
  const bool asked = link->RequestRelay(id);
  {
    absl::MutexLock lock(mutex_);
    while (asked && !has_stream() && is_worth_waiting()) {
      mutex_.AwaitWithTimeout(absl::Condition(&has_stream),
                              kCallerCheckInterval);
    }
    tickets_.erase(id);
    if (!has_stream())
      return absl::UnavailableError("it did not take the call");
  }
  use(*ticket->stream);
  absl::Status reason = ticket->stream->guard().verdict();
  ticket->used.Notify();
  reason.Update(absl::UnavailableError("its link ended during the call"));
  return reason;
}

}  // namespace insitu
