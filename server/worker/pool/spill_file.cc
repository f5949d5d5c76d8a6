#include "server/worker/pool/spill_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>
#include <utility>

#include "common/base/durable_file.h"
#include "common/base/errors.h"
#include "common/base/unnamed_file.h"
#include "common/program/value_codec.h"

namespace insitu {
namespace {

// File systems free whole pages only.
constexpr int64_t kSpillPageBytes = 4096;

absl::StatusOr<FileDescriptor> OpenUnnamed(
    const std::filesystem::path& folder) {
  std::error_code ignored;
  if (!std::filesystem::exists(folder, ignored)) {
    RETURN_IF_ERROR(MakeFolder(folder));
  }
  FileDescriptor file(
      open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (file.is_open()) return file;
  // Not every file system has O_TMPFILE.
  file = OpenUnnamedFile(folder / "insitu-spill");
  if (!file.is_open()) return absl::ErrnoToStatus(errno, "cannot make a file");
  return file;
}

}  // namespace

class SpillFile::Record {
 public:
  Record(SpillFile& file, ValueProtos types, std::vector<Extent> extents)
      : file_(file), types_(std::move(types)), extents_(std::move(extents)) {}
  ~Record() {
    for (const Extent& extent : extents_) file_.GiveBack(extent);
  }
  Record(const Record&) = delete;
  Record& operator=(const Record&) = delete;

  const ValueProtos& types() const { return types_; }
  const std::vector<Extent>& extents() const { return extents_; }

 private:
  SpillFile& file_;
  const ValueProtos types_;
  const std::vector<Extent> extents_;
};

// Walks a record's extents as if they were one.
class SpillFile::Cursor {
 public:
  Cursor(const FileDescriptor& file, const Record& record)
      : file_(file), extent_(record.extents().data()) {}

  // `transfer` is pread or pwrite.
  template <typename Transfer, typename Byte>
  std::error_code Advance(Transfer transfer, Byte* memory, int64_t bytes) {
    while (bytes > 0) {
      const int64_t moved =
          transfer(file_.get(), memory, std::min(bytes, extent_->bytes - done_),
                   extent_->offset + done_);
      if (moved < 0 && errno == EINTR) continue;
      if (moved <= 0) return {moved < 0 ? errno : EIO, std::generic_category()};
      memory += moved;
      bytes -= moved;
      done_ += moved;
      if (done_ == extent_->bytes) {
        ++extent_;
        done_ = 0;
      }
    }
    return {};
  }

 private:
  const FileDescriptor& file_;
  const Extent* extent_;
  int64_t done_ = 0;
};

absl::StatusOr<std::unique_ptr<SpillFile>> SpillFile::Open(
    const std::filesystem::path& folder, int64_t limit_bytes) {
  absl::StatusOr<FileDescriptor> file =
      limit_bytes > 0 ? OpenUnnamed(folder) : FileDescriptor();
  RETURN_IF_ERROR(WithPrefix(
      file.status(), absl::StrCat("the spill folder ", folder.string())));
  return std::unique_ptr<SpillFile>(
      new SpillFile(folder, *std::move(file), limit_bytes));
}

SpillFile::SpillFile(std::filesystem::path folder, FileDescriptor file,
                     int64_t limit)
    : folder_(std::move(folder)),
      file_(std::move(file)),
      limit_(limit),
      free_({{0, limit}}) {}

absl::Status SpillFile::Failure(std::string_view action,
                                std::string_view cause) const {
  return DataError("cannot ", action, " the spill folder ", folder_.string(),
                   ": ", cause);
}

absl::StatusOr<std::vector<SpillFile::Extent>> SpillFile::Take(int64_t bytes) {
  bytes =
      std::max<int64_t>((bytes + kSpillPageBytes - 1) / kSpillPageBytes, 1) *
      kSpillPageBytes;
  absl::MutexLock lock(mutex_);
  if (bytes > limit_ - used_) {
    return Failure("write to", absl::StrCat("it would exceed `spill_mb` (",
                                            limit_ >> 20, ")"));
  }
  used_ += bytes;
  // The lowest first, so that the file is no longer than it must be.
  std::vector<Extent> extents;
  while (bytes > 0) {
    const auto [offset, length] = *free_.begin();
    free_.erase(free_.begin());
    const int64_t taken = std::min(bytes, length);
    if (taken < length) free_[offset + taken] = length - taken;
    extents.push_back({offset, taken});
    bytes -= taken;
  }
  return extents;
}

void SpillFile::GiveBack(Extent extent) {
  // Where this fails, the space is still used again.
  fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
            extent.offset, extent.bytes);
  absl::MutexLock lock(mutex_);
  used_ -= extent.bytes;
  if (auto after = free_.extract(extent.offset + extent.bytes)) {
    extent.bytes += after.mapped();
  }
  auto before = free_.lower_bound(extent.offset);
  if (before != free_.begin()) {
    --before;
    if (before->first + before->second == extent.offset) {
      before->second += extent.bytes;
      return;
    }
  }
  free_[extent.offset] = extent.bytes;
}

absl::StatusOr<SpillFile::RecordRef> SpillFile::Write(
    absl::Span<const Tensor> tensors) {
  ValueWriter writer(/*inline_bytes=*/0);
  ValueProtos types;
  for (const Tensor& tensor : tensors) {
    RETURN_IF_ERROR(writer.Add(tensor, *types.Add()));
  }
  int64_t bytes = 0;
  for (const Tensor& wire : writer.pending()) bytes += wire.ByteSize();
  ASSIGN_OR_RETURN(std::vector<Extent> extents, Take(bytes));
  auto record = std::make_shared<const Record>(*this, std::move(types),
                                               std::move(extents));
  Cursor cursor(file_, *record);
  for (const Tensor& wire : writer.pending()) {
    if (auto error =
            cursor.Advance(pwrite, wire.data<char>(), wire.ByteSize())) {
      return Failure("write to", error.message());
    }
  }
  return record;
}

absl::StatusOr<std::vector<Tensor>> SpillFile::Read(
    const Record& record) const {
  Cursor cursor(file_, record);
  auto fetch = [&](DType dtype, Shape shape) -> absl::StatusOr<Tensor> {
    ASSIGN_OR_RETURN(Tensor wire, Tensor::Allocate(dtype, std::move(shape)));
    if (auto error =
            cursor.Advance(pread, wire.mutable_data<char>(), wire.ByteSize())) {
      return Failure("read from", error.message());
    }
    return wire;
  };
  ASSIGN_OR_RETURN(const std::vector<Value> values,
                   DecodeWith(record.types(), fetch));
  std::vector<Tensor> tensors;
  tensors.reserve(values.size());
  for (const Value& value : values) tensors.push_back(*value.As<Tensor>());
  return tensors;
}

}  // namespace insitu
