// How a daemon and one of its runtime processes talk: messages over a socket,
// tensors through shared memory. They take turns, so the memory needs no lock.
#ifndef SERVER_RUNTIME_CHANNEL_H_
#define SERVER_RUNTIME_CHANNEL_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/base/errors.h"
#include "common/base/file_descriptor.h"
#include "common/ops/op_def.h"
#include "common/program/value_codec.h"
#include "internal/runtime.pb.h"

namespace insitu {

// Where the child finds its ends, and how it says that it ran out of memory.
inline constexpr int kChildSocket = 3;
inline constexpr int kChildMemory = 4;
inline constexpr int kOutOfMemoryExit = 3;

inline constexpr int kStopCheckMilliseconds = 20;

using ArrayTypes = google::protobuf::RepeatedPtrField<internal::ArrayType>;

ArrayTypes ToArrayTypes(absl::Span<const TensorType> types);
absl::StatusOr<TensorTypes> FromArrayTypes(const ArrayTypes& types);

// The daemon's end trusts nothing that the other writes. Not thread-safe.
// UNAVAILABLE means that the other end has gone; after any error the channel is
// of no more use.
class RuntimeChannel {
 public:
  // Its error ends a wait.
  using KeepWaiting = absl::FunctionRef<absl::Status()>;

  // The daemon copies what it receives, and asks often whether to keep waiting.
  // The child's values share the memory, and last only until it next sends.
  enum class End : uint8_t { kDaemon, kChild };

  // `memory` is a memfd that is sealed against shrinking.
  RuntimeChannel(End end, FileDescriptor socket, FileDescriptor memory)
      : end_(end), socket_(std::move(socket)), memory_(std::move(memory)) {}
  ~RuntimeChannel();
  RuntimeChannel(const RuntimeChannel&) = delete;
  RuntimeChannel& operator=(const RuntimeChannel&) = delete;

  // `Message` is a RuntimeRequest or RuntimeReply, whose `values` these fill.
  template <typename Message>
  absl::Status Send(Message message, absl::Span<const Value> values,
                    KeepWaiting keep_waiting) {
    RETURN_IF_ERROR(PutValues(values, *message.mutable_values()));
    return Write(message, keep_waiting);
  }
  template <typename Message>
  absl::StatusOr<std::vector<Value>> Receive(Message& message,
                                             KeepWaiting keep_waiting) {
    RETURN_IF_ERROR(Read(message, keep_waiting));
    return TakeValues(message.values());
  }

  // Between calls: whether the other end is still there.
  bool IsOpen() const;

 private:
  absl::Status PutValues(absl::Span<const Value> values, ValueProtos& out);
  absl::StatusOr<std::vector<Value>> TakeValues(const ValueProtos& announced);
  // Grows the memory to at least `bytes`, and maps all of it.
  absl::Status Map(int64_t bytes);

  absl::Status Write(const google::protobuf::MessageLite& message,
                     KeepWaiting keep_waiting);
  absl::Status Read(google::protobuf::MessageLite& message,
                    KeepWaiting keep_waiting);
  // Moves all of the bytes, in the direction of `event`: POLLIN or POLLOUT.
  absl::Status Transfer(int16_t event, char* bytes, size_t count,
                        KeepWaiting keep_waiting);

  const End end_;
  FileDescriptor socket_;
  FileDescriptor memory_;
  char* mapped_ = nullptr;
  int64_t mapped_bytes_ = 0;
  int64_t used_bytes_ = 0;  // By what this end sent last.
};

}  // namespace insitu

#endif  // SERVER_RUNTIME_CHANNEL_H_
