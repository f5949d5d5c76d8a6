#include "server/data/pool/remote_bytes.h"

#include <unistd.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "arrow/buffer.h"
#include "arrow/io/interfaces.h"
#include "arrow/result.h"
#include "common/base/errors.h"
#include "common/base/unnamed_file.h"
#include "server/data/pool/store.h"

namespace insitu {
namespace {

constexpr int64_t kSpoolBlockBytes = 2 << 20;

class SpooledBytes final : public arrow::io::RandomAccessFile {
 public:
  SpooledBytes(FileBytes remote, int64_t size, FileDescriptor spool)
      : remote_(std::move(remote)), size_(size), spool_(std::move(spool)) {}

  arrow::Status Close() override { return remote_->Close(); }
  bool closed() const override { return remote_->closed(); }
  arrow::Result<int64_t> GetSize() override { return size_; }
  arrow::Result<int64_t> Tell() const override { return position_; }

  arrow::Status Seek(int64_t position) override {
    if (position < 0) return arrow::Status::Invalid("a negative position");
    position_ = position;
    return arrow::Status::OK();
  }

  arrow::Result<int64_t> Read(int64_t bytes, void* out) override {
    const int64_t wanted = Available(bytes);
    for (int64_t done = 0; done < wanted;) {
      const int64_t block = position_ / kSpoolBlockBytes;
      const int64_t count =
          std::min(wanted - done, (block + 1) * kSpoolBlockBytes - position_);
      ARROW_RETURN_NOT_OK(
          ReadInBlock(block, count, static_cast<uint8_t*>(out) + done));
      position_ += count;
      done += count;
    }
    return wanted;
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t bytes) override {
    ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> buffer,
                          arrow::AllocateBuffer(Available(bytes)));
    ARROW_RETURN_NOT_OK(Read(buffer->size(), buffer->mutable_data()));
    return buffer;
  }

 private:
  int64_t Available(int64_t bytes) const {
    return std::max<int64_t>(0, std::min(bytes, size_ - position_));
  }

  arrow::Status ReadInBlock(int64_t block, int64_t count, uint8_t* out) {
    if (spooled_.contains(block) &&
        pread(spool_.get(), out, count, position_) == count) {
      return arrow::Status::OK();
    }
    const int64_t start = block * kSpoolBlockBytes;
    const int64_t size = std::min(kSpoolBlockBytes, size_ - start);
    ARROW_ASSIGN_OR_RAISE(const auto fetched, remote_->ReadAt(start, size));
    if (fetched->size() != size) return arrow::Status::IOError("a short read");
    // On a full disk the block is fetched again when it is needed.
    if (pwrite(spool_.get(), fetched->data(), size, start) == size) {
      spooled_.insert(block);
    }
    std::copy_n(fetched->data() + (position_ - start), count, out);
    return arrow::Status::OK();
  }

  const FileBytes remote_;
  const int64_t size_;
  const FileDescriptor spool_;
  absl::flat_hash_set<int64_t> spooled_;
  int64_t position_ = 0;
};

}  // namespace

absl::StatusOr<FileBytes> SpoolRemoteBytes(FileBytes remote,
                                           const std::string& scratch) {
  const auto size = remote->GetSize();
  if (!size.ok()) return StoreError(size.status());
  FileDescriptor spool = OpenUnnamedFile(JoinPath(scratch, "insitu-download"));
  if (!spool.is_open()) {
    return DataError("cannot download it to ", scratch, ": ",
                     std::generic_category().message(errno));
  }
  return std::make_shared<SpooledBytes>(std::move(remote), *size,
                                        std::move(spool));
}

}  // namespace insitu
