#include "server/runtime/channel.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>

namespace insitu {
namespace {

constexpr int64_t kInlineBytes = 4096;
// Values' structure, without their tensors' bytes. As much as an RPC carries.
constexpr uint32_t kMaxFrameBytes = 64 << 20;
// What the shared memory keeps between calls: enough for blocks of rows.
constexpr int64_t kResidentBytes = 32 << 20;

absl::Status GoneError() {
  return absl::UnavailableError("the other process has gone");
}

absl::Status FrameTooLargeError() {
  return PlanError("the values have too many parts: without their tensors' ",
                   "bytes they take over ", kMaxFrameBytes >> 20,
                   " MiB. Use smaller batches");
}

}  // namespace

ArrayTypes ToArrayTypes(absl::Span<const TensorType> types) {
  ArrayTypes protos;
  for (const TensorType& type : types) {
    internal::ArrayType& proto = *protos.Add();
    proto.set_data_type(static_cast<int>(type.dtype));
    proto.mutable_dims()->Assign(type.shape.begin(), type.shape.end());
  }
  return protos;
}

absl::StatusOr<TensorTypes> FromArrayTypes(const ArrayTypes& types) {
  TensorTypes decoded;
  for (const internal::ArrayType& proto : types) {
    ASSIGN_OR_RETURN(const DType dtype, DTypeFromNumber(proto.data_type()));
    RETURN_IF_ERROR(CheckShapeLimits(proto.dims()));
    decoded.push_back({dtype, Shape(proto.dims().begin(), proto.dims().end())});
  }
  return decoded;
}

RuntimeChannel::~RuntimeChannel() {
  if (mapped_ != nullptr) munmap(mapped_, mapped_bytes_);
}

bool RuntimeChannel::IsOpen() const {
  pollfd socket = {.fd = socket_.get(), .events = POLLIN};
  return poll(&socket, 1, 0) == 0;
}

absl::Status RuntimeChannel::Map(int64_t bytes, bool may_grow) {
  if (bytes <= mapped_bytes_) return absl::OkStatus();
  struct stat file = {};
  if (fstat(memory_.get(), &file) != 0) return OutOfMemoryError();
  int64_t size = file.st_size;
  if (size < bytes) {
    size = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(bytes)));
    if (!may_grow || ftruncate(memory_.get(), size) != 0)
      return OutOfMemoryError();
  }
  void* mapped =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, memory_.get(), 0);
  if (mapped == MAP_FAILED) return OutOfMemoryError();
  if (mapped_ != nullptr) munmap(mapped_, mapped_bytes_);
  mapped_ = static_cast<char*>(mapped);
  mapped_bytes_ = size;
  return absl::OkStatus();
}

absl::Status RuntimeChannel::PutValues(absl::Span<const Value> values,
                                       ValueProtos& out) {
  ValueWriter writer(kInlineBytes);
  RETURN_IF_ERROR(writer.AddAll(values, out));
  int64_t total = 0;
  for (const Tensor& tensor : writer.pending()) total += tensor.ByteSize();
  if (total > Tensor::SpareBytes()) return OutOfMemoryError();
  RETURN_IF_ERROR(Map(total, /*may_grow=*/true));
  char* next = mapped_;
  for (const Tensor& tensor : writer.pending()) {
    next = std::copy_n(tensor.data<char>(), tensor.ByteSize(), next);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Value>> RuntimeChannel::TakeValues(
    ValueProtos announced) {
  ASSIGN_OR_RETURN(ValueReader reader,
                   ValueReader::Start(std::move(announced)));
  int64_t offset = 0;
  while (reader.needs_chunks()) {
    const int64_t bytes = reader.next_chunk_limit();
    RETURN_IF_ERROR(Map(offset + bytes, /*may_grow=*/false));
    RETURN_IF_ERROR(
        reader.AddChunk({mapped_ + offset, static_cast<size_t>(bytes)}));
    offset += bytes;
  }
  if (offset > kResidentBytes) {
    // If this fails, the pages merely stay.
    fallocate(memory_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              kResidentBytes, mapped_bytes_ - kResidentBytes);
  }
  return std::move(reader).Finish();
}

absl::Status RuntimeChannel::Transfer(int16_t event, char* bytes, size_t count,
                                      KeepWaiting keep_waiting) {
  constexpr int kFlags = MSG_DONTWAIT | MSG_NOSIGNAL;
  while (count > 0) {
    const ssize_t moved = event == POLLIN
                              ? recv(socket_.get(), bytes, count, kFlags)
                              : send(socket_.get(), bytes, count, kFlags);
    if (moved > 0) {
      bytes += moved;
      count -= moved;
      continue;
    }
    if (moved == 0 || (errno != EAGAIN && errno != EINTR)) return GoneError();
    RETURN_IF_ERROR(keep_waiting());
    pollfd socket = {.fd = socket_.get(), .events = event};
    poll(&socket, 1, poll_milliseconds_);
  }
  return absl::OkStatus();
}

absl::Status RuntimeChannel::Write(const google::protobuf::MessageLite& message,
                                   KeepWaiting keep_waiting) {
  if (message.ByteSizeLong() > kMaxFrameBytes) return FrameTooLargeError();
  std::string frame(sizeof(uint32_t), '\0');
  if (!message.AppendToString(&frame)) return FrameTooLargeError();
  const auto length = static_cast<uint32_t>(frame.size() - sizeof(uint32_t));
  std::memcpy(frame.data(), &length, sizeof(length));
  return Transfer(POLLOUT, frame.data(), frame.size(), keep_waiting);
}

absl::Status RuntimeChannel::Read(google::protobuf::MessageLite& message,
                                  KeepWaiting keep_waiting) {
  uint32_t length = 0;
  RETURN_IF_ERROR(Transfer(POLLIN, reinterpret_cast<char*>(&length),
                           sizeof(length), keep_waiting));
  if (length > kMaxFrameBytes) return FrameTooLargeError();
  std::string frame(length, '\0');
  RETURN_IF_ERROR(Transfer(POLLIN, frame.data(), length, keep_waiting));
  if (message.ParseFromString(frame)) return absl::OkStatus();
  return absl::InternalError("a runtime process's message is malformed");
}

}  // namespace insitu
