#ifndef SERVER_DATA_PARQUET_CHUNK_H_
#define SERVER_DATA_PARQUET_CHUNK_H_

#include <cstdint>
#include <memory>

namespace arrow::io {
class RandomAccessFile;
}  // namespace arrow::io

namespace parquet {
class ColumnReader;
class FileMetaData;
}  // namespace parquet

namespace insitu {

// One column of one row group, a page at a time. It throws if the file is
// corrupt.
//
// All columns of a matrix are open at once. Parquet's own reader keeps two
// copies of a column's dictionary, a megabyte each by default, to the end of
// the row group, even if the writer gave the dictionary up early on. This keeps
// one, and only while pages refer to it.
class ParquetChunk {
 public:
  // `metadata` must outlive the chunk.
  static std::unique_ptr<ParquetChunk> Open(
      std::shared_ptr<arrow::io::RandomAccessFile> file,
      const parquet::FileMetaData& metadata, int row_group, int column);

  virtual ~ParquetChunk() = default;

  // A reader that has cells left, valid until the next call.
  virtual parquet::ColumnReader& Reader() = 0;

  // The memory that its pages and dictionary take.
  virtual int64_t held_bytes() const = 0;
  // Frees that memory. The next Reader() reads them again, and goes on after
  // `rows`, which is how many cells have been taken from the chunk.
  virtual void Park(int64_t rows) = 0;
};

}  // namespace insitu

#endif  // SERVER_DATA_PARQUET_CHUNK_H_
