#include "server/data/parquet_chunk.h"

#include <cstdint>
#include <utility>
#include <vector>

#include "arrow/io/buffered.h"
#include "arrow/io/interfaces.h"
#include "arrow/memory_pool.h"
#include "parquet/column_page.h"
#include "parquet/column_reader.h"
#include "parquet/exception.h"
#include "parquet/metadata.h"
#include "parquet/properties.h"

namespace insitu {
namespace {

bool UsesDictionary(const parquet::Page& page) {
  if (page.type() == parquet::PageType::DICTIONARY_PAGE) return true;
  const auto encoding = static_cast<const parquet::DataPage&>(page).encoding();
  return encoding == parquet::Encoding::RLE_DICTIONARY ||
         encoding == parquet::Encoding::PLAIN_DICTIONARY;
}

template <typename... Types>
int64_t SkipCellsOf(parquet::ColumnReader& reader, int64_t count) {
  return (
      ... +
      (reader.type() == Types::type_num
           ? static_cast<parquet::TypedColumnReader<Types>&>(reader).Skip(count)
           : 0));
}

void SkipCells(parquet::ColumnReader& reader, int64_t count) {
  if (SkipCellsOf<parquet::BooleanType, parquet::Int32Type, parquet::Int64Type,
                  parquet::Int96Type, parquet::FloatType, parquet::DoubleType,
                  parquet::ByteArrayType, parquet::FLBAType>(reader, count) !=
      count) {
    throw parquet::ParquetException("too few cells");
  }
}

class PagedChunk final : public ParquetChunk {
 public:
  PagedChunk(std::shared_ptr<arrow::io::RandomAccessFile> file,
             const parquet::FileMetaData& metadata, int row_group, int column)
      : file_(std::move(file)),
        column_(metadata.schema()->Column(column)),
        // Old versions of Arrow mislabelled compressed pages.
        always_compressed_(metadata.writer_version().VersionLt(
            parquet::ApplicationVersion::PARQUET_CPP_10353_FIXED_VERSION())) {
    const auto group = metadata.RowGroup(row_group);
    const auto chunk = group->ColumnChunk(column);
    values_ = chunk->num_values();
    compression_ = chunk->compression();
    start_ = chunk->data_page_offset();
    if (chunk->has_dictionary_page() && chunk->dictionary_page_offset() > 0 &&
        chunk->dictionary_page_offset() < start_) {
      start_ = chunk->dictionary_page_offset();
    }
    PARQUET_ASSIGN_OR_THROW(file_size_, file_->GetSize());
    if (values_ != group->num_rows() || start_ < 0 || start_ > file_size_) {
      throw parquet::ParquetException("inconsistent metadata");
    }
    properties_.set_page_checksum_verification(true);
    next_page_.offset = start_;
  }

  parquet::ColumnReader& Reader() override {
    if (stream_ == nullptr) Resume();
    while (reader_ == nullptr || !reader_->HasNext()) {
      if (reader_ != nullptr && held_pages_.empty()) {
        throw parquet::ParquetException("too few pages");
      }
      reader_ = parquet::ColumnReader::Make(
          column_, std::make_unique<Pages>(*this), &memory_);
    }
    if (cells_to_skip_ > 0)
      SkipCells(*reader_, std::exchange(cells_to_skip_, 0));
    return *reader_;
  }

  int64_t held_bytes() const override { return memory_.bytes_allocated(); }

  void Park(int64_t rows) override {
    if (rows < next_page_.row) next_page_ = last_page_;
    cells_to_skip_ = rows - next_page_.row;
    reader_.reset();
    held_pages_.clear();
    pages_.reset();
    stream_.reset();
  }

 private:
  struct PageStart {
    int64_t offset = 0;
    int64_t row = 0;
  };

  // The pages for one ColumnReader, which owns the decoded dictionary. They end
  // where the dictionary is no longer needed.
  class Pages final : public parquet::PageReader {
   public:
    explicit Pages(PagedChunk& chunk) : chunk_(chunk) {}

    std::shared_ptr<parquet::Page> NextPage() override {
      std::shared_ptr<parquet::Page> page = chunk_.NextPage();
      if (page == nullptr) return nullptr;
      if (has_dictionary_ && !UsesDictionary(*page)) {
        chunk_.held_pages_.push_back(std::move(page));
        return nullptr;
      }
      has_dictionary_ = UsesDictionary(*page);
      return page;
    }

    void set_max_page_header_size(uint32_t /*size*/) override {}

   private:
    PagedChunk& chunk_;
    bool has_dictionary_ = false;
  };

  std::shared_ptr<arrow::io::BufferedInputStream> StreamFrom(int64_t offset) {
    const int64_t bytes = file_size_ - offset;
    PARQUET_ASSIGN_OR_THROW(
        auto raw, arrow::io::RandomAccessFile::GetStream(file_, offset, bytes));
    PARQUET_ASSIGN_OR_THROW(
        auto buffered,
        arrow::io::BufferedInputStream::Create(
            properties_.buffer_size(), &memory_, std::move(raw), bytes));
    return buffered;
  }

  std::unique_ptr<parquet::PageReader> PagesOf(
      std::shared_ptr<arrow::io::InputStream> stream, int64_t values) {
    return parquet::PageReader::Open(std::move(stream), values, compression_,
                                     properties_, *column_, always_compressed_);
  }

  void Resume() {
    stream_offset_ = next_page_.offset;
    stream_ = StreamFrom(stream_offset_);
    if (stream_offset_ == start_) return;
    const std::shared_ptr<parquet::Page> page = NextPage();
    if (page == nullptr) throw parquet::ParquetException("too few pages");
    held_pages_.push_back(page);
    if (!UsesDictionary(*page)) return;
    auto dictionary = PagesOf(StreamFrom(start_), values_)->NextPage();
    if (dictionary == nullptr ||
        dictionary->type() != parquet::PageType::DICTIONARY_PAGE) {
      throw parquet::ParquetException("no dictionary");
    }
    held_pages_.push_back(std::move(dictionary));
  }

  std::shared_ptr<parquet::Page> NextPage() {
    if (!held_pages_.empty()) {
      std::shared_ptr<parquet::Page> page = std::move(held_pages_.back());
      held_pages_.pop_back();
      return page;
    }
    // A new page reader drops the buffer that the dictionary was inflated into.
    if (pages_ == nullptr || after_dictionary_) {
      pages_ = PagesOf(stream_, values_ - next_page_.row);
    }
    std::shared_ptr<parquet::Page> page = pages_->NextPage();
    if (page == nullptr) return nullptr;
    after_dictionary_ = page->type() == parquet::PageType::DICTIONARY_PAGE;
    last_page_ = next_page_;
    PARQUET_ASSIGN_OR_THROW(const int64_t fetched, stream_->raw()->Tell());
    next_page_.offset = stream_offset_ + fetched - stream_->bytes_buffered();
    if (!after_dictionary_) {
      next_page_.row += static_cast<parquet::DataPage&>(*page).num_values();
    }
    return page;
  }

  const std::shared_ptr<arrow::io::RandomAccessFile> file_;
  const parquet::ColumnDescriptor* const column_;
  arrow::ProxyMemoryPool memory_{arrow::default_memory_pool()};
  parquet::ReaderProperties properties_{&memory_};
  const bool always_compressed_;
  int64_t values_ = 0;
  parquet::Compression::type compression_ = parquet::Compression::UNCOMPRESSED;
  int64_t start_ = 0;
  int64_t file_size_ = 0;
  PageStart last_page_;
  PageStart next_page_;
  // From the start of `next_page_`, while the chunk is parked.
  int64_t cells_to_skip_ = 0;
  // Null while the chunk is parked.
  std::shared_ptr<arrow::io::BufferedInputStream> stream_;
  int64_t stream_offset_ = 0;
  std::unique_ptr<parquet::PageReader> pages_;
  bool after_dictionary_ = false;
  // The first pages for the next ColumnReader, last first.
  std::vector<std::shared_ptr<parquet::Page>> held_pages_;
  std::shared_ptr<parquet::ColumnReader> reader_;
};

}  // namespace

std::unique_ptr<ParquetChunk> ParquetChunk::Open(
    std::shared_ptr<arrow::io::RandomAccessFile> file,
    const parquet::FileMetaData& metadata, int row_group, int column) {
  return std::make_unique<PagedChunk>(std::move(file), metadata, row_group,
                                      column);
}

}  // namespace insitu
