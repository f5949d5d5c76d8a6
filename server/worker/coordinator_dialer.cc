#include "server/worker/coordinator_dialer.h"

#include <utility>

#include "absl/log/log.h"
#include "insitu/v1/link.grpc.pb.h"
#include "server/worker/link_server.h"

namespace insitu {

CoordinatorDialer::CoordinatorDialer(Site& site, Target coordinator,
                                     Security security, RelayTarget& relay,
                                     std::string instance)
    : site_(site),
      security_(std::move(security)),
      relay_(relay),
      relays_(RelayTarget::kMaxCalls, RelayTarget::kMaxCalls),
      dialer_(
          std::move(coordinator), security_,
          [instance = std::move(instance)](v1::Link::Stub& stub,
                                           grpc::ClientContext& context) {
            context.AddMetadata(kInstanceKey, instance);
            return stub.Open(&context);
          },
          [this](const LinkDialer::Dialled& link) { return Serve(link); }) {}

absl::Status CoordinatorDialer::Serve(const LinkDialer::Dialled& link) {
  return ServeLink(site_, link.transport, [&](const v1::OpenRelay& request) {
    if (!relays_.TrySchedule(
            [this, channel = link.channel, ticket = request.ticket(),
             stop = link.stop] { AnswerRelay(channel, ticket, stop); })) {
      LOG_EVERY_N_SEC(WARNING, 60) << "too many relayed calls are waiting";
    }
  });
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

}  // namespace insitu
