// The chunks that follow a first message on an RPC stream. Each stream's
// message type has a `chunk` field.
#ifndef COMMON_NET_VALUE_STREAMS_H_
#define COMMON_NET_VALUE_STREAMS_H_

#include <utility>
#include <vector>

#include "common/base/errors.h"
#include "common/program/value_codec.h"

namespace insitu {

// `announced` are the first message's values. Blocks until they are whole.
template <typename Message, typename Stream>
absl::StatusOr<std::vector<Value>> ReadValues(ValueProtos announced,
                                              Stream& stream) {
  ASSIGN_OR_RETURN(ValueReader reader,
                   ValueReader::Start(std::move(announced)));
  for (Message message; reader.needs_chunks() && stream.Read(&message);) {
    RETURN_IF_ERROR(reader.AddChunk(message.chunk()));
  }
  return std::move(reader).Finish();
}

// Writes `first`, whose values `writer` encoded, and then their chunks.
template <typename Message, typename Stream>
absl::Status WriteValues(const Message& first, ValueWriter& writer,
                         Stream& stream) {
  bool is_open = stream.Write(first);
  for (Message message; is_open && writer.has_chunks();) {
    writer.NextChunk(*message.mutable_chunk());
    is_open = stream.Write(message);
  }
  return is_open ? absl::OkStatus() : absl::CancelledError("the caller left");
}

}  // namespace insitu

#endif  // COMMON_NET_VALUE_STREAMS_H_
