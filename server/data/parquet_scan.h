#ifndef SERVER_DATA_PARQUET_SCAN_H_
#define SERVER_DATA_PARQUET_SCAN_H_

#include <exception>
#include <memory>
#include <new>
#include <vector>

#include "absl/status/status.h"
#include "common/types/column.h"
#include "common/types/tensor.h"
#include "server/data/file_bytes.h"
#include "server/data/missing_codes.h"
#include "server/data/table_file.h"

namespace parquet {
class FileMetaData;
}  // namespace parquet

namespace insitu {

absl::Status CorruptParquetError();

// Parquet's library throws, and its messages may quote the file.
template <typename Function>
auto CatchingParquet(Function function) -> decltype(function()) {
  try {
    return function();
  } catch (const std::bad_alloc&) {
    return OutOfMemoryError();
  } catch (const std::exception&) {
    return CorruptParquetError();
  }
}

struct ParquetLeaf {
  int index = 0;
  ColumnKind kind = ColumnKind::kUnsupported;
  const MissingCodes* missing = nullptr;
};

// `metadata` and the leaves' codes must outlive the reader.
std::unique_ptr<BatchReader> ScanParquet(FileBytes file,
                                         const parquet::FileMetaData& metadata,
                                         std::vector<ParquetLeaf> leaves,
                                         const ScanOptions& options);

}  // namespace insitu

#endif  // SERVER_DATA_PARQUET_SCAN_H_
