#include "server/worker/coordinator_dialer.h"

#include <utility>

#include "absl/log/log.h"
#include "insitu/v1/link.grpc.pb.h"
#include "server/daemon/dial_failure.h"
#include "server/worker/link_server.h"

namespace insitu {

CoordinatorDialer::CoordinatorDialer(Site& site, Target coordinator,
                                     Security security, RelayTarget& relay,
                                     std::string instance)
    : site_(site),
      coordinator_(std::move(coordinator)),
      security_(std::move(security)),
      relay_(relay),
      instance_(std::move(instance)),
      relays_(RelayTarget::kMaxCalls, RelayTarget::kMaxCalls),
      thread_([this](const std::stop_token& stop) {
        DialUntilStopped(stop, [&] { return DialOnce(stop); });
      }) {}

bool CoordinatorDialer::DialOnce(const std::stop_token& stop) {
  const auto channel = OpenChannel(coordinator_, security_);
  if (!channel.ok()) {
    LogFailure(channel.status().message());
    return false;
  }
  // It has no deadline: it is meant to last, and keepalive pings end it if the
  // coordinator stops answering.
  DialledCall<v1::LinkMessage> call(security_, stop);
  call.context().AddMetadata(kInstanceKey, instance_);
  bool accepted = false;
  const auto stub = v1::Link::NewStub(*channel);
  call.Start(stub->Open(&call.context()), [&] {
    accepted = true;
    logged_.Forget();
    LOG(INFO) << "connected to the coordinator at "
              << coordinator_.address.Text();
  });
  GrpcTransport transport(call, call);
  const absl::Status ended =
      ServeLink(site_, transport, [&](const v1::OpenRelay& request) {
        if (!relays_.TrySchedule(
                [this, channel = *channel, ticket = request.ticket(), stop] {
                  AnswerRelay(channel, ticket, stop);
                })) {
          LOG_EVERY_N_SEC(WARNING, 60) << "too many relayed calls are waiting";
        }
      });
  const grpc::Status status = call.Finish();
  if (stop.stop_requested()) return accepted;
  absl::Status reason = call.guard().verdict();
  if (!absl::IsUnavailable(ended)) reason.Update(ended);
  LogFailure(reason.ok() ? DialFailureText(status, coordinator_, "coordinator")
                         : reason.message());
  return accepted;
}

void CoordinatorDialer::AnswerRelay(
    const std::shared_ptr<grpc::Channel>& channel, const std::string& ticket,
    const std::stop_token& stop) {
  DialledCall<v1::RelayFrame> call(security_, stop);
  call.guard().EndAt(absl::Now() + kFirstMessageTimeout);
  const auto stub = v1::Link::NewStub(channel);
  call.Start(stub->Relay(&call.context()));
  v1::RelayFrame frame;
  frame.set_ticket(ticket);
  if (call.Write(frame)) relay_.Serve(call);
  call.Finish();
}

void CoordinatorDialer::LogFailure(std::string_view cause) {
  if (!logged_.IsNew(cause)) return;
  LOG(WARNING) << "no link to the coordinator: " << ForLog(cause)
               << ". The worker keeps trying; `insitu doctor` can say more";
}

}  // namespace insitu
