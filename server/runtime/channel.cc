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
#include <deque>
#include <functional>

namespace insitu {
namespace {

constexpr int64_t kInlineBytes = 4096;
// Values' structure, without their tensors' bytes. As much as an RPC carries.
constexpr uint32_t kMaxFrameBytes = 64 << 20;
// What the shared memory keeps between calls: enough for blocks of rows.
constexpr int64_t kResidentBytes = 32 << 20;

// Each tensor starts on a cache line.
int64_t SpaceFor(int64_t bytes) { return (bytes + 63) / 64 * 64; }

absl::StatusOr<Tensor> CopyOf(const Tensor& tensor) {
  ASSIGN_OR_RETURN(Tensor copy,
                   Tensor::Allocate(tensor.dtype(), tensor.shape()));
  std::copy_n(tensor.data<char>(), tensor.ByteSize(),
              copy.mutable_data<char>());
  return copy;
}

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

absl::Status RuntimeChannel::Map(int64_t bytes) {
  struct stat file = {};
  if (fstat(memory_.get(), &file) != 0) return OutOfMemoryError();
  int64_t size = file.st_size;
  if (size < bytes) {
    size = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(bytes)));
    if (ftruncate(memory_.get(), size) != 0) return OutOfMemoryError();
  }
  if (size == mapped_bytes_) return absl::OkStatus();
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
  std::deque<Tensor> tensors = writer.pending();
  int64_t total = 0;
  for (Tensor& tensor : tensors) {
    total += SpaceFor(tensor.ByteSize());
    // An output that is one of the child's inputs would be overwritten.
    if (std::greater_equal<>()(tensor.data<char>(), mapped_) &&
        std::less<>()(tensor.data<char>(), mapped_ + mapped_bytes_)) {
      ASSIGN_OR_RETURN(tensor, CopyOf(tensor));
    }
  }
  if (total > Tensor::SpareBytes()) return OutOfMemoryError();
  if (total > mapped_bytes_) {
    RETURN_IF_ERROR(Map(total));
  }
  used_bytes_ = 0;
  for (const Tensor& tensor : tensors) {
    std::copy_n(tensor.data<char>(), tensor.ByteSize(), mapped_ + used_bytes_);
    used_bytes_ += SpaceFor(tensor.ByteSize());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Value>> RuntimeChannel::TakeValues(
    const ValueProtos& announced) {
  RETURN_IF_ERROR(Map(0));
  int64_t offset = 0;
  auto values = DecodeWith(
      announced, [&](DType dtype, Shape shape) -> absl::StatusOr<Tensor> {
        const int64_t bytes = ElementCount(shape) * SizeOf(dtype);
        if (bytes > mapped_bytes_ - offset)
          return absl::InternalError("a tensor lies outside the shared memory");
        Tensor shared =
            Tensor::Borrow(dtype, std::move(shape), mapped_ + offset);
        offset += SpaceFor(bytes);
        return end_ == End::kChild ? shared : CopyOf(shared);
      });
  // The call is over, so the pages of a large one can go. If not, they merely
  // stay.
  if (end_ == End::kDaemon && std::max(used_bytes_, offset) > kResidentBytes) {
    fallocate(memory_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              kResidentBytes, mapped_bytes_ - kResidentBytes);
  }
  return values;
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
    poll(&socket, 1, end_ == End::kDaemon ? kStopCheckMilliseconds : -1);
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
