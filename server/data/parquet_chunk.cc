#include "server/data/parquet_chunk.h"

#include <cstdint>
#include <utility>

#include "arrow/io/interfaces.h"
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

class PagedChunk final : public ParquetChunk {
 public:
  PagedChunk(std::shared_ptr<arrow::io::RandomAccessFile> file,
             const parquet::FileMetaData& metadata, int row_group, int column)
      : column_(metadata.schema()->Column(column)),
        // Old versions of Arrow mislabelled compressed pages.
        always_compressed_(metadata.writer_version().VersionLt(
            parquet::ApplicationVersion::PARQUET_CPP_10353_FIXED_VERSION())) {
    const auto group = metadata.RowGroup(row_group);
    const auto chunk = group->ColumnChunk(column);
    values_ = chunk->num_values();
    compression_ = chunk->compression();
    int64_t start = chunk->data_page_offset();
    if (chunk->has_dictionary_page() && chunk->dictionary_page_offset() > 0 &&
        chunk->dictionary_page_offset() < start) {
      start = chunk->dictionary_page_offset();
    }
    PARQUET_ASSIGN_OR_THROW(const int64_t size, file->GetSize());
    if (values_ != group->num_rows() || start < 0 || start > size) {
      throw parquet::ParquetException("inconsistent metadata");
    }
    properties_.enable_buffered_stream();
    properties_.set_page_checksum_verification(true);
    stream_ = properties_.GetStream(std::move(file), start, size - start);
  }

  parquet::ColumnReader& Reader() override {
    while (reader_ == nullptr || !reader_->HasNext()) {
      if (reader_ != nullptr && held_page_ == nullptr) {
        throw parquet::ParquetException("too few pages");
      }
      reader_ = parquet::ColumnReader::Make(
          column_, std::make_unique<Pages>(*this), properties_.memory_pool());
    }
    return *reader_;
  }

 private:
  // The pages for one ColumnReader, which owns the decoded dictionary. They end
  // where the dictionary is no longer needed.
  class Pages final : public parquet::PageReader {
   public:
    explicit Pages(PagedChunk& chunk) : chunk_(chunk) {}

    std::shared_ptr<parquet::Page> NextPage() override {
      std::shared_ptr<parquet::Page> page = chunk_.NextPage();
      if (page == nullptr) return nullptr;
      if (has_dictionary_ && !UsesDictionary(*page)) {
        chunk_.held_page_ = std::move(page);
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

  std::shared_ptr<parquet::Page> NextPage() {
    if (held_page_ != nullptr) return std::move(held_page_);
    // A new page reader drops the buffer that the dictionary was inflated into.
    if (pages_ == nullptr || after_dictionary_) {
      pages_ =
          parquet::PageReader::Open(stream_, values_, compression_, properties_,
                                    *column_, always_compressed_);
    }
    std::shared_ptr<parquet::Page> page = pages_->NextPage();
    after_dictionary_ =
        page != nullptr && page->type() == parquet::PageType::DICTIONARY_PAGE;
    return page;
  }

  const parquet::ColumnDescriptor* const column_;
  parquet::ReaderProperties properties_;
  const bool always_compressed_;
  int64_t values_ = 0;
  parquet::Compression::type compression_ = parquet::Compression::UNCOMPRESSED;
  std::shared_ptr<arrow::io::InputStream> stream_;
  std::unique_ptr<parquet::PageReader> pages_;
  bool after_dictionary_ = false;
  // The first page for the next ColumnReader.
  std::shared_ptr<parquet::Page> held_page_;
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
