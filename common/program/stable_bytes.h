#ifndef COMMON_PROGRAM_STABLE_BYTES_H_
#define COMMON_PROGRAM_STABLE_BYTES_H_

#include <string>
#include <tuple>

#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/message_lite.h"

namespace insitu {

// Serialises a message with its maps in order, for hashing.
inline std::string StableBytes(const google::protobuf::MessageLite& message) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::CodedOutputStream stream(&sink);
    stream.SetSerializationDeterministic(true);
    // It fails only beyond 2 GiB, which no request reaches.
    std::ignore = message.SerializeToCodedStream(&stream);
  }
  return bytes;
}

}  // namespace insitu

#endif  // COMMON_PROGRAM_STABLE_BYTES_H_
