// The two ends of a stream of insitu.v1.Link, each under a CallGuard.
#ifndef SERVER_DAEMON_GUARDED_CALL_H_
#define SERVER_DAEMON_GUARDED_CALL_H_

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

#include "absl/time/clock.h"
#include "grpcpp/client_context.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/sync_stream.h"
#include "server/daemon/call_guard.h"

namespace insitu {

// Metadata from a worker that dials: random, and the same for all its links.
inline constexpr char kInstanceKey[] = "insitu-instance";
// Metadata from the side that was dialled, once it has taken the call.
inline constexpr char kAcceptedKey[] = "insitu-accepted";

// How long a new stream may stay silent.
inline constexpr absl::Duration kFirstMessageTimeout = absl::Seconds(10);

using OnStop = std::stop_callback<std::function<void()>>;

// One thread may read while one writes. No message is handed out unless its
// sender's certificate is still valid. It fits GrpcTransport.
template <typename Message>
class GuardedCall {
 public:
  explicit GuardedCall(const Security& security) : guard_(security) {}
  virtual ~GuardedCall() = default;

  // These block, and return false once the stream has ended.
  virtual bool Read(Message* message) = 0;
  virtual bool Write(const Message& message) = 0;
  // Wakes both. Any thread may call it.
  virtual void TryCancel() { guard_.End(); }

  CallGuard& guard() { return guard_; }

 private:
  CallGuard guard_;
};

template <typename Message>
class AcceptedCall : public GuardedCall<Message> {
 public:
  using Stream = grpc::ServerReaderWriter<Message, Message>;

  AcceptedCall(const Security& security, grpc::ServerContext& context,
               Stream& stream)
      : GuardedCall<Message>(security),
        context_(context),
        stream_(stream),
        on_end_(this->guard().ended(), [&context] { context.TryCancel(); }) {
    this->guard().WatchPeer(context.auth_context());
  }

  // Waits at most kFirstMessageTimeout. Read() will give the message again.
  const Message* Peek() {
    this->guard().EndAt(absl::Now() + kFirstMessageTimeout,
                        absl::DeadlineExceededError("it sent nothing"));
    Message message;
    if (!Read(&message)) return nullptr;
    this->guard().EndAt(absl::InfiniteFuture());
    return &peeked_.emplace(std::move(message));
  }

  // Tells the dialler so. Call it before any Write().
  void Accept() {
    context_.AddInitialMetadata(kAcceptedKey, "1");
    stream_.SendInitialMetadata();
  }

  bool Read(Message* message) override {
    if (!peeked_) return stream_.Read(message) && this->guard().CheckPeer();
    *message = *std::move(peeked_);
    peeked_.reset();
    return true;
  }
  bool Write(const Message& message) override { return stream_.Write(message); }

 private:
  grpc::ServerContext& context_;
  Stream& stream_;
  std::optional<Message> peeked_;
  OnStop on_end_;
};

template <typename Message>
class DialledCall : public GuardedCall<Message> {
 public:
  using Stream = grpc::ClientReaderWriter<Message, Message>;

  DialledCall(const Security& security, const std::stop_token& stop)
      : GuardedCall<Message>(security),
        on_end_(this->guard().ended(), [this] { context_.TryCancel(); }),
        on_stop_(stop, [this] { this->guard().End(); }) {}

  grpc::ClientContext& context() { return context_; }
  // Takes the stream that was opened with context(). `on_accepted` runs on the
  // reading thread.
  void Start(std::unique_ptr<Stream> stream,
             std::function<void()> on_accepted = nullptr) {
    stream_ = std::move(stream);
    on_accepted_ = std::move(on_accepted);
  }

  bool Read(Message* message) override {
    if (!std::exchange(has_read_, true)) {
      stream_->WaitForInitialMetadata();
      this->guard().WatchPeer(context_.auth_context());
      if (on_accepted_ &&
          context_.GetServerInitialMetadata().count(kAcceptedKey) > 0) {
        on_accepted_();
      }
    }
    if (stream_->Read(message)) return this->guard().CheckPeer();
    // The status is normally there, and cancelling would overwrite it. After a
    // message that cannot be parsed, though, it might never come.
    reads_ended_ = true;
    this->guard().WatchPeer(nullptr);
    this->guard().EndAt(absl::Now() + absl::Seconds(1));
    return false;
  }
  bool Write(const Message& message) override {
    return stream_->Write(message);
  }
  void TryCancel() override {
    if (!reads_ended_) this->guard().End();
  }

  // Ends the call. No other thread may still read or write.
  grpc::Status Finish() {
    TryCancel();
    return stream_->Finish();
  }

 private:
  grpc::ClientContext context_;
  std::unique_ptr<Stream> stream_;
  std::function<void()> on_accepted_;
  bool has_read_ = false;
  std::atomic<bool> reads_ended_ = false;
  OnStop on_end_;
  OnStop on_stop_;
};

}  // namespace insitu

#endif  // SERVER_DAEMON_GUARDED_CALL_H_
