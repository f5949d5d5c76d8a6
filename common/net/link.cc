#include "common/net/link.h"

#include <utility>

#include "common/base/errors.h"

namespace insitu {
namespace {

absl::Status EndedError() { return absl::UnavailableError("the link ended"); }

}  // namespace

Link::Link(LinkTransport& transport)
    : transport_(transport), writer_(&Link::WriteQueued, this) {}

void Link::Abort() {
  absl::MutexLock lock(mutex_);
  messages_.clear();
  transfers_.clear();
  // Only once: after Close(), the transport may be gone.
  if (!std::exchange(aborted_, true)) transport_.Abort();
  ended_ = true;
}

void Link::Close() {
  Abort();
  if (writer_.joinable()) writer_.join();
}

absl::Status Link::Send(Envelope envelope, absl::Time deadline) {
  ValueWriter chunks;
  RETURN_IF_ERROR(
      chunks.AddAll(envelope.values, *envelope.message.mutable_values()));
  auto can_queue = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return ended_ ||
           (chunks.has_chunks() ? transfers_.size() < kMaxTransfers
                                : messages_.size() < kMaxQueuedMessages);
  };
  absl::MutexLock lock(mutex_);
  if (!mutex_.AwaitWithDeadline(absl::Condition(&can_queue), deadline)) {
    return absl::DeadlineExceededError("the peer is not reading its link");
  }
  if (ended_) return EndedError();
  if (chunks.has_chunks()) {
    transfers_.push_back(
        {std::move(envelope.message), ++last_transfer_, std::move(chunks)});
  } else {
    messages_.push_back(std::move(envelope.message));
  }
  return absl::OkStatus();
}

std::optional<v1::LinkMessage> Link::NextToWrite() {
  auto has_work = [this]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return ended_ || !messages_.empty() || !transfers_.empty();
  };
  absl::MutexLock lock(mutex_, absl::Condition(&has_work));
  if (ended_) return std::nullopt;
  v1::LinkMessage message;
  if (!messages_.empty()) {
    message = std::move(messages_.front());
    messages_.pop_front();
    return message;
  }
  Outgoing outgoing = std::move(transfers_.front());
  transfers_.pop_front();
  if (outgoing.header) {
    message = *std::move(outgoing.header);
    outgoing.header.reset();
  } else {
    outgoing.chunks.NextChunk(*message.mutable_chunk());
  }
  message.set_transfer(outgoing.transfer);
  if (outgoing.chunks.has_chunks()) transfers_.push_back(std::move(outgoing));
  return message;
}

void Link::WriteQueued() {
  while (std::optional<v1::LinkMessage> message = NextToWrite()) {
    // The reader sees the same failure, with the stream's own status.
    if (!transport_.Write(*message)) break;
  }
  absl::MutexLock lock(mutex_);
  ended_ = true;
}

absl::StatusOr<Envelope> Link::Receive() {
  auto finish = [](Incoming whole) -> absl::StatusOr<Envelope> {
    ASSIGN_OR_RETURN(std::vector<Value> values,
                     std::move(whole.values).Finish());
    return Envelope{std::move(whole.header), std::move(values)};
  };
  for (v1::LinkMessage message; transport_.Read(message); message.Clear()) {
    const uint64_t transfer = message.transfer();
    if (message.has_chunk()) {
      auto found = incoming_.find(transfer);
      if (found == incoming_.end()) {
        return PlanError("a chunk belongs to no transfer");
      }
      RETURN_IF_ERROR(found->second.values.AddChunk(message.chunk()));
      if (found->second.values.needs_chunks()) continue;
      return finish(std::move(incoming_.extract(found).mapped()));
    }
    ASSIGN_OR_RETURN(ValueReader values,
                     ValueReader::Start(std::move(*message.mutable_values())));
    Incoming started = {std::exchange(message, {}), std::move(values)};
    if (!started.values.needs_chunks()) return finish(std::move(started));
    if (incoming_.size() >= kMaxTransfers ||
        !incoming_.try_emplace(transfer, std::move(started)).second) {
      return PlanError("a transfer is repeated, or there are too many");
    }
  }
  return EndedError();
}

}  // namespace insitu
