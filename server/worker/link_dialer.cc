#include "server/worker/link_dialer.h"

#include <utility>

#include "absl/log/log.h"
#include "server/daemon/dial_failure.h"
#include "server/daemon/dialling.h"
#include "server/daemon/log_text.h"

namespace insitu {

LinkDialer::LinkDialer(Target coordinator, Security security, Open open,
                       Serve serve)
    : coordinator_(std::move(coordinator)),
      security_(std::move(security)),
      open_(std::move(open)),
      serve_(std::move(serve)),
      thread_([this](const std::stop_token& stop) {
        DialUntilStopped(stop, [&] { return DialOnce(stop); });
      }) {}

bool LinkDialer::DialOnce(const std::stop_token& stop) {
  const auto channel = OpenChannel(coordinator_, security_);
  if (!channel.ok()) {
    LogFailure(channel.status().message());
    return false;
  }
  // It has no deadline: it is meant to last, and keepalive pings end it if the
  // coordinator stops answering.
  DialledCall<v1::LinkMessage> call(security_, stop);
  const auto stub = v1::Link::NewStub(*channel);
  call.Start(open_(*stub, call.context()), [&] {
    is_linked_ = true;
    logged_.Forget();
    LOG(INFO) << "connected to the coordinator at "
              << coordinator_.address.Text();
  });
  GrpcTransport transport(call, call);
  const absl::Status ended = serve_({*this, transport, *channel, stop});
  const bool accepted = is_linked_.exchange(false);
  const grpc::Status status = call.Finish();
  if (stop.stop_requested()) return accepted;
  absl::Status reason = call.guard().verdict();
  if (!absl::IsUnavailable(ended)) reason.Update(ended);
  LogFailure(reason.ok() ? DialFailureText(status, coordinator_, "coordinator")
                         : reason.message());
  return accepted;
}

void LinkDialer::LogFailure(std::string_view cause) {
  if (!logged_.IsNew(cause)) return;
  LOG(WARNING) << "no link to the coordinator: " << ForLog(cause)
               << ". The worker keeps trying; `insitu doctor` can say more";
}

}  // namespace insitu
