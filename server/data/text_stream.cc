#include "server/data/text_stream.h"

#include <iconv.h>

#include <cstdint>
#include <string_view>
#include <utility>

#include "arrow/io/compressed.h"
#include "arrow/io/interfaces.h"
#include "arrow/memory_pool.h"
#include "arrow/result.h"
#include "arrow/util/compression.h"
#include "common/base/byte_order_mark.h"
#include "common/base/errors.h"
#include "server/data/problem.h"

namespace insitu {
namespace {

constexpr int64_t kChunkBytes = 512 << 10;
// No encoding grows by more on its way to UTF-8.
constexpr size_t kMaxGrowth = 4;

class FileText final : public TextStream {
 public:
  absl::Status Start(const FileOpener& opener, std::string encoding) {
    RETURN_IF_ERROR(OpenBytes(opener));
    RETURN_IF_ERROR(ReadBytes());
    std::string_view rest = bytes_;
    if (const char* marked = ConsumeByteOrderMark(rest)) {
      bytes_.erase(0, bytes_.size() - rest.size());
      encoding = marked;
    }
    if (encoding.empty() || encoding == "UTF-8") return absl::OkStatus();
    iconv_t converter = iconv_open("UTF-8", encoding.c_str());
    if (reinterpret_cast<intptr_t>(converter) == -1) {
      return DataError(
          "`encoding` is not a known name, such as UTF-8 or Windows-1252");
    }
    converter_.reset(converter);
    return absl::OkStatus();
  }

  absl::StatusOr<bool> AppendTo(std::string& text) override {
    RETURN_IF_ERROR(ReadBytes());
    if (bytes_.empty()) return false;
    if (converter_ == nullptr) {
      text += bytes_;
      bytes_.clear();
      return true;
    }
    char* in = bytes_.data();
    size_t in_left = bytes_.size();
    size_t out_left = kMaxGrowth * in_left;
    text.resize(text.size() + out_left);
    char* out = text.data() + text.size() - out_left;
    iconv(converter_.get(), &in, &in_left, &out, &out_left);
    text.resize(text.size() - out_left);
    // What stops one call, if it is more than a character cut in two, is at the
    // start of the next.
    if (in_left == bytes_.size()) {
      return DataError(
          "the file has bytes that its encoding does not allow; check "
          "`encoding`");
    }
    bytes_.erase(0, bytes_.size() - in_left);
    return true;
  }

 private:
  struct CloseConverter {
    void operator()(iconv_t converter) const { iconv_close(converter); }
  };

  absl::Status OpenBytes(const FileOpener& opener) {
    arrow::MemoryPool* pool = arrow::system_memory_pool();
    ASSIGN_OR_RETURN(const FileBytes file, opener());
    std::string magic(2, '\0');
    if (!file->Read(2, magic.data()).ok() || !file->Seek(0).ok()) {
      return UnreadableFileError();
    }
    input_ = file;
    if (magic != "\x1f\x8b") return absl::OkStatus();
    gzip_ = arrow::util::Codec::Create(arrow::Compression::GZIP).ValueOrDie();
    auto inflated =
        arrow::io::CompressedInputStream::Make(gzip_.get(), input_, pool);
    if (!inflated.ok()) return UnreadableFileError();
    input_ = *inflated;
    return absl::OkStatus();
  }

  // Tops `bytes_` up to a chunk.
  absl::Status ReadBytes() {
    const int64_t held = std::ssize(bytes_);
    bytes_.resize(kChunkBytes);
    const auto count = input_->Read(kChunkBytes - held, bytes_.data() + held);
    if (!count.ok()) {
      return gzip_ == nullptr
                 ? UnreadableFileError()
                 : DataError(
                       "the gzip file is corrupt or truncated; copy or "
                       "export it again");
    }
    bytes_.resize(held + *count);
    return absl::OkStatus();
  }

  std::unique_ptr<arrow::util::Codec> gzip_;
  std::shared_ptr<arrow::io::InputStream> input_;
  std::unique_ptr<void, CloseConverter> converter_;
  // Read, and not yet converted.
  std::string bytes_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TextStream>> TextStream::Open(
    const FileOpener& opener, const std::string& encoding) {
  auto stream = std::make_unique<FileText>();
  RETURN_IF_ERROR(stream->Start(opener, encoding));
  return stream;
}

}  // namespace insitu
