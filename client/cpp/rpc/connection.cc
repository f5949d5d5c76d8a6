#include "client/cpp/rpc/connection.h"

#include <algorithm>

#include "common/program/value_codec.h"

namespace insitu::sdk::internal {
namespace {

constexpr absl::Duration kLongestTimeout = absl::Hours(365 * 24);

}  // namespace

absl::StatusOr<CallLimits> CallLimits::Of(const RunOptions& options) {
  const absl::Duration timeout = options.timeout.value_or(kWorkTimeout);
  if (timeout <= absl::ZeroDuration()) {
    return PlanError("the timeout must be positive, not ",
                     absl::FormatDuration(timeout));
  }
  return CallLimits{absl::Now() + std::min(timeout, kLongestTimeout),
                    options.stop};
}

Connection::Connection(Address address, std::string service)
    : address_(std::move(address)), service_(std::move(service)) {}

// A channel that has failed would wait out its back-off, and miss a restart.
std::shared_ptr<grpc::Channel> Connection::Channel() {
  absl::MutexLock lock(mutex_);
  if (channel_ == nullptr || channel_->GetState(/*try_to_connect=*/false) ==
                                 GRPC_CHANNEL_TRANSIENT_FAILURE) {
    channel_ = *OpenChannel({address_}, {.plaintext = true});
  }
  return channel_;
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
}

absl::Status Connection::Call::Outcome(const grpc::Status& status) {
  absl::Status outcome = FromGrpc(status);
  if (outcome.ok()) return outcome;
  const std::string address = connection_.address_.Text();
  if (limits_.stop.stop_requested()) {
    return absl::CancelledError("the call was cancelled");
  }
  if (absl::IsUnavailable(outcome) &&
      channel_->GetState(/*try_to_connect=*/false) != GRPC_CHANNEL_READY) {
    return absl::UnavailableError("nothing answers at " + address);
  }
  if (absl::IsUnimplemented(outcome) && outcome.message().empty()) {
    return absl::UnavailableError(
        absl::StrCat("what answers at ", address, " is not ",
                     connection_.service_, ", or is too old for this call"));
  }
  if (absl::IsDeadlineExceeded(outcome) && absl::Now() >= limits_.deadline) {
    return absl::DeadlineExceededError(address + " did not answer in time");
  }
  return outcome;
}

}  // namespace insitu::sdk::internal
