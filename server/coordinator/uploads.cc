#include "server/coordinator/uploads.h"

#include <sys/mman.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "common/base/durable_file.h"
#include "common/base/errors.h"
#include "common/base/unnamed_file.h"
#include "common/net/value_streams.h"
#include "server/coordinator/pass_planner.h"

namespace insitu {
namespace {

using UploadStream = grpc::ServerReader<v1::UploadRequest>;

constexpr uint64_t kSmallestSpilledBytes = 64 << 20;

absl::Status SpillError(int error, int64_t bytes,
                        const std::filesystem::path& spill) {
  return absl::ResourceExhaustedError(
      absl::StrCat("the coordinator cannot keep the array's ",
                   SizeText(static_cast<double>(bytes)), " in ", spill.string(),
                   " (`spill`): ", std::generic_category().message(error)));
}

absl::StatusOr<ByteBudget::Room> ReserveDisk(SpillFolder& folder,
                                             int64_t bytes) {
  std::error_code error;
  const auto disk = std::filesystem::space(folder.path, error);
  // Some file systems report no size.
  if (!error && disk.capacity > 0 && std::cmp_greater(bytes, disk.available)) {
    return SpillError(ENOSPC, bytes, folder.path);
  }
  if (ByteBudget::Room room = folder.quota.Reserve(bytes)) return room;
  return absl::ResourceExhaustedError(absl::StrCat(
      "scattered arrays would exceed the coordinator's ",
      folder.quota.limit() >> 20, " MiB of disk for them (spill_mb)"));
}

absl::StatusOr<Tensor> ReceiveOnDisk(DType dtype, Shape shape,
                                     UploadStream& stream,
                                     SpillFolder& folder) {
  const int64_t bytes = ElementCount(shape) * SizeOf(dtype);
  ASSIGN_OR_RETURN(const ByteBudget::Room room, ReserveDisk(folder, bytes));
  const std::filesystem::path& spill = folder.path;
  const FileDescriptor file = OpenUnnamedFile(spill / "insitu-array");
  if (!file.is_open()) return SpillError(errno, bytes, spill);
  v1::UploadRequest next;
  for (int64_t left = bytes; left > 0; left -= std::ssize(next.chunk())) {
    if (!stream.Read(&next) || std::ssize(next.chunk()) > left) {
      return PlanError("the chunks do not add up to the announced bytes");
    }
    if (dtype == DType::kBool) {
      for (char& byte : *next.mutable_chunk()) byte = byte != 0 ? 1 : 0;
    }
    if (!WriteAll(file.get(), next.chunk())) {
      return SpillError(errno, bytes, spill);
    }
  }
  void* memory = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) return SpillError(errno, bytes, spill);
  return Tensor::Adopt(
      dtype, std::move(shape),
      {memory, [bytes, room](void* mapped) { munmap(mapped, bytes); }});
}

}  // namespace

absl::StatusOr<ReceivedUpload> ReceiveUpload(v1::UploadRequest& first,
                                             UploadStream& stream,
                                             SpillFolder& spill) {
  const bool goes_to_disk =
      first.scattered() &&
      first.value().tensor().chunked_bytes() >= kSmallestSpilledBytes;
  ValueProtos announced;
  announced.Add(std::move(*first.mutable_value()));
  ASSIGN_OR_RETURN(
      std::vector<Value> values,
      goes_to_disk
          ? DecodeWith(announced,
                       [&](DType dtype, Shape shape) {
                         return ReceiveOnDisk(dtype, std::move(shape), stream,
                                              spill);
                       })
          : ReadValues<v1::UploadRequest>(std::move(announced), stream));
  // Strings are decoded out of the file.
  const bool is_on_disk =
      goes_to_disk && values[0].As<Tensor>()->dtype() != DType::kString;
  const int64_t bytes = is_on_disk ? 0 : MemoryBytes(values[0]);
  return ReceivedUpload{std::move(values[0]), bytes};
}

}  // namespace insitu
