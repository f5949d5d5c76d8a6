#include "server/coordinator/site_dialer.h"

#include <utility>

#include "common/base/errors.h"
#include "insitu/v1/link.grpc.pb.h"
#include "server/daemon/dial_failure.h"
#include "server/daemon/dialling.h"

namespace insitu {

SiteDialer::SiteDialer(Membership& membership, const std::string& site,
                       Address address, Security security)
    : membership_(membership),
      target_{
          .address = std::move(address), .roles = {Role::kSite}, .name = site},
      security_(std::move(security)) {}

void SiteDialer::Start() {
  thread_ = std::jthread([this](const std::stop_token& stop) {
    DialUntilStopped(stop, [&] { return DialOnce(stop); });
  });
}

void SiteDialer::SetChannel(std::shared_ptr<grpc::Channel> channel) {
  absl::MutexLock lock(mutex_);
  channel_ = std::move(channel);
}

bool SiteDialer::DialOnce(const std::stop_token& stop) {
  const auto channel = OpenChannel(target_, security_);
  if (!channel.ok()) {
    membership_.NoteProblem(target_.name, channel.status().message());
    return false;
  }
  SetChannel(*channel);
  // It has no deadline: it is meant to last, and keepalive pings end it if the
  // site stops answering.
  DialledCall<v1::LinkMessage> call(security_, stop);
  const auto stub = v1::Link::NewStub(*channel);
  call.Start(stub->Open(&call.context()));
  GrpcTransport transport(call, call);
  const bool was_online =
      membership_.ServeLink(target_.name, transport, [&](absl::Status ended) {
        const grpc::Status status = call.Finish();
        absl::Status reason = call.guard().verdict();
        if (!reason.ok()) return reason;
        if (!absl::IsUnavailable(ended)) return ended;
        return absl::UnavailableError(
            stop.stop_requested() ? "the coordinator is stopping"
                                  : DialFailureText(status, target_, "worker"));
      });
  SetChannel(nullptr);
  return was_online;
}

absl::Status SiteDialer::WithStream(const std::string& /*site*/,
                                    const std::stop_token& stop,
                                    UseStream use) {
  absl::ReleasableMutexLock lock(mutex_);
  const std::shared_ptr<grpc::Channel> channel = channel_;
  lock.Release();
  if (channel == nullptr) return absl::UnavailableError("the link ended");
  DialledCall<v1::RelayFrame> call(security_, stop);
  call.guard().EndAt(absl::Now() + kFirstMessageTimeout);
  const auto stub = v1::Link::NewStub(channel);
  call.Start(stub->Relay(&call.context()));
  use(call);
  const grpc::Status status = call.Finish();
  if (status.error_code() == grpc::StatusCode::UNIMPLEMENTED) {
    return absl::UnavailableError("its worker is too old for relayed calls");
  }
  RETURN_IF_ERROR(call.guard().verdict());
  return absl::UnavailableError(DialFailureText(status, target_, "worker"));
}

}  // namespace insitu
