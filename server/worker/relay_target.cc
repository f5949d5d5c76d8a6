#include "server/worker/relay_target.h"

#include <algorithm>
#include <thread>

#include "common/base/errors.h"
#include "common/net/endpoints.h"
#include "common/program/diagnostics.h"

namespace insitu {
namespace {

using InProcessCall =
    grpc::ClientReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

// So that the call's own deadline is the one that is reported.
constexpr absl::Duration kRelayGrace = absl::Seconds(2);

void WriteRelayStatus(const absl::Status& status, RelayStream& stream) {
  v1::RelayFrame frame;
  frame.mutable_status()->set_code(status.raw_code());
  if (!status.ok()) {
    frame.mutable_status()->set_message(ToProto(status).message());
  }
  stream.Write(frame);
}

// Returns once the stream has ended or has broken the protocol. It reads on
// after the last request, since that is how a cancellation arrives.
void PassRelayedRequests(RelayStream& stream, InProcessCall& handler) {
  PieceJoiner joiner;
  bool is_open = true;
  v1::RelayFrame frame;
  while (stream.Read(&frame) && frame.has_message()) {
    const auto request = joiner.Add(frame.message());
    if (!request.ok()) return;
    const std::optional<grpc::ByteBuffer>& whole = *request;
    if (whole && is_open) is_open = handler.Write(*whole);
  }
  if (!frame.has_requests_done() || !joiner.is_between_messages()) return;
  if (is_open) handler.WritesDone();
  stream.Read(&frame);
}

}  // namespace

void RelayTarget::Attach(grpc::Server& server) {
  grpc::ChannelArguments arguments;
  // The coordinator refuses a response that is too large. A limit here would
  // show only as CANCELLED.
  arguments.SetMaxReceiveMessageSize(-1);
  channel_ = server.InProcessChannel(arguments);
  attached_.Notify();
}

absl::Status RelayTarget::Admit(const v1::RelayFrame::Call& call,
                                int running) const {
  if (!IsRelayable(call.method())) {
    return absl::PermissionDeniedError(
        "only Worker and inference calls can be relayed");
  }
  if (needs_analyst_ && call.analyst().empty()) {
    return absl::PermissionDeniedError("a relayed call must name its analyst");
  }
  if (running > kMaxCalls) {
    return absl::ResourceExhaustedError(
        "the worker has too many relayed calls; try again");
  }
  return absl::OkStatus();
}

void RelayTarget::Serve(RelayStream& stream) {
  stream.guard().EndAt(absl::Now() + kFirstMessageTimeout);
  v1::RelayFrame frame;
  if (!stream.Read(&frame) || !frame.has_call()) return;
  const absl::Status admitted = Admit(frame.call(), ++running_);
  if (admitted.ok()) {
    const absl::Time deadline =
        absl::Now() + std::clamp(absl::Milliseconds(frame.call().deadline_ms()),
                                 absl::ZeroDuration(), kLongestRelay);
    stream.guard().EndAt(deadline + kRelayGrace);
    Run(frame.call(), deadline, stream);
  } else {
    WriteRelayStatus(admitted, stream);
    // Ending the stream from here could discard the status unread.
    while (stream.Read(&frame)) {
    }
  }
  --running_;
}

void RelayTarget::Run(const v1::RelayFrame::Call& call, absl::Time deadline,
                      RelayStream& stream) {
  attached_.WaitForNotification();
  grpc::ClientContext context;
  context.set_deadline(absl::ToChronoTime(deadline));
  context.AddMetadata(std::string(kRelayedAnalystKey), call.analyst());
  const OnStop on_end(stream.guard().ended(), [&] { context.TryCancel(); });
  // As generated stubs do: gRPC's generic stub has no blocking streams.
  const std::unique_ptr<InProcessCall> handler(
      grpc::internal::
          ClientReaderWriterFactory<grpc::ByteBuffer, grpc::ByteBuffer>::Create(
              channel_.get(),
              {call.method().c_str(),
               grpc::internal::RpcMethod::BIDI_STREAMING},
              &context));
  const std::jthread requests([&] {
    PassRelayedRequests(stream, *handler);
    stream.guard().End();
  });
  for (grpc::ByteBuffer response; handler->Read(&response);) {
    if (WriteInPieces(response, stream)) continue;
    stream.guard().End();
    break;
  }
  const absl::Status status = FromGrpc(handler->Finish());
  if (!stream.guard().ended().stop_requested())
    WriteRelayStatus(status, stream);
}

}  // namespace insitu
