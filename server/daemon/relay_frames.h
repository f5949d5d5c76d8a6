// What both ends of a Link.Relay stream agree on.
#ifndef SERVER_DAEMON_RELAY_FRAMES_H_
#define SERVER_DAEMON_RELAY_FRAMES_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "grpcpp/support/byte_buffer.h"
#include "insitu/v1/link.pb.h"
#include "server/daemon/guarded_call.h"

namespace insitu {

using RelayStream = GuardedCall<v1::RelayFrame>;

inline constexpr char kWorkerMethods[] = "/insitu.v1.Worker/";
inline constexpr char kInferenceMethods[] = "/inference.GRPCInferenceService/";
inline constexpr char kLinkMethods[] = "/insitu.v1.Link/";

// The calls that a coordinator relays at once, to one site and to all.
inline constexpr int kMaxRelaysPerSite = 32;
inline constexpr int kMaxRelays = 128;
inline constexpr absl::Duration kLongestRelay = absl::Hours(24);

// Whether the path is that of a Worker or inference method.
bool IsRelayable(std::string_view method);

// Writes a message in pieces, so that the largest one still fits in frames.
bool WriteInPieces(const grpc::ByteBuffer& message, RelayStream& stream);

class PieceJoiner {
 public:
  // Returns the message with its last piece. Fails beyond kMaxMessageBytes.
  absl::StatusOr<std::optional<grpc::ByteBuffer>> Add(const std::string& piece);
  bool is_between_messages() const { return pieces_.empty(); }

 private:
  std::vector<grpc::Slice> pieces_;
};

}  // namespace insitu

#endif  // SERVER_DAEMON_RELAY_FRAMES_H_
