#include "server/daemon/relay_frames.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/net/endpoints.h"

namespace insitu {
namespace {

// A piece of this size is continued by the next.
constexpr size_t kPieceBytes = 2 << 20;
constexpr size_t kMaxMethodBytes = 100;

}  // namespace

bool IsRelayable(std::string_view method) {
  return (absl::ConsumePrefix(&method, kWorkerMethods) ||
          absl::ConsumePrefix(&method, kInferenceMethods)) &&
         !method.empty() && method.size() <= kMaxMethodBytes &&
         std::ranges::all_of(method, absl::ascii_isalnum);
}

bool WriteInPieces(const grpc::ByteBuffer& message, RelayStream& stream) {
  grpc::Slice whole;
  if (!message.DumpToSingleSlice(&whole).ok()) return false;
  const std::string_view bytes(reinterpret_cast<const char*>(whole.begin()),
                               whole.size());
  v1::RelayFrame frame;
  for (size_t start = 0; start <= bytes.size(); start += kPieceBytes) {
    frame.set_message(bytes.substr(start, kPieceBytes));
    if (!stream.Write(frame)) return false;
  }
  return true;
}

absl::StatusOr<std::optional<grpc::ByteBuffer>> PieceJoiner::Add(
    const std::string& piece) {
  if (pieces_.size() * kPieceBytes + piece.size() > kMaxMessageBytes) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "a relayed message may have at most ", kMaxMessageBytes >> 20, " MiB"));
  }
  pieces_.emplace_back(piece);
  if (piece.size() == kPieceBytes) return std::nullopt;
  grpc::ByteBuffer message(pieces_.data(), pieces_.size());
  pieces_.clear();
  return message;
}

}  // namespace insitu
