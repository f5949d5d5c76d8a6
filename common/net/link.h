#ifndef COMMON_NET_LINK_H_
#define COMMON_NET_LINK_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "common/program/value_codec.h"
#include "insitu/v1/link.pb.h"

namespace insitu {

// Raised whenever a coordinator and a worker could misunderstand each other.
inline constexpr uint32_t kProtocolVersion = 1;

// A message with its values decoded; message.values is unused.
struct Envelope {
  v1::LinkMessage message;
  std::vector<Value> values;
};

// One end of a stream, whoever dialled. One thread may read while one writes.
class LinkTransport {
 public:
  virtual ~LinkTransport() = default;

  // These block, and return false once the stream has ended.
  virtual bool Read(v1::LinkMessage& message) = 0;
  virtual bool Write(const v1::LinkMessage& message) = 0;
  // Ends the stream, waking both. Any thread may call it, and more than once.
  virtual void Abort() = 0;
};

// Adapts gRPC's client or server stream, with its context.
template <typename Stream, typename Context>
class GrpcTransport : public LinkTransport {
 public:
  GrpcTransport(Stream& stream, Context& context)
      : stream_(stream), context_(context) {}

  bool Read(v1::LinkMessage& message) override {
    return stream_.Read(&message);
  }
  bool Write(const v1::LinkMessage& message) override {
    return stream_.Write(message);
  }
  void Abort() override { context_.TryCancel(); }

 private:
  Stream& stream_;
  Context& context_;
};

// Carries envelopes of any size over a transport. Small ones keep their order
// and overtake the chunks of large ones, which take turns.
class Link {
 public:
  static constexpr size_t kMaxQueuedMessages = 1024;
  static constexpr size_t kMaxTransfers = 64;

  // `transport` must stay valid until Close() has returned.
  explicit Link(LinkTransport& transport);
  ~Link() { Close(); }

  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  // Queues the envelope, blocking until `deadline` while the queue is full.
  // UNAVAILABLE if the link has ended. Thread-safe.
  absl::Status Send(Envelope envelope, absl::Time deadline);

  // Blocks for the next whole envelope. After an error the link is of no more
  // use. For the link's owner only, like Close().
  absl::StatusOr<Envelope> Receive();

  // Ends the stream and drops what is queued. Thread-safe.
  void Abort();
  // Likewise, and waits for the writing thread.
  void Close();

 private:
  struct Outgoing {
    std::optional<v1::LinkMessage> header;  // Until it has been written.
    uint64_t transfer = 0;
    ValueWriter chunks;
  };
  struct Incoming {
    v1::LinkMessage header;
    ValueReader values;
  };

  void WriteQueued();
  // Blocks for the next message to write; nullopt once the link has ended.
  std::optional<v1::LinkMessage> NextToWrite();

  LinkTransport& transport_;
  absl::Mutex mutex_;
  std::deque<v1::LinkMessage> messages_ ABSL_GUARDED_BY(mutex_);
  std::deque<Outgoing> transfers_ ABSL_GUARDED_BY(mutex_);
  uint64_t last_transfer_ ABSL_GUARDED_BY(mutex_) = 0;
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
  bool aborted_ ABSL_GUARDED_BY(mutex_) = false;
  absl::flat_hash_map<uint64_t, Incoming> incoming_;
  std::thread writer_;
};

}  // namespace insitu

#endif  // COMMON_NET_LINK_H_
