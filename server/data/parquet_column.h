// Reads one column of a Parquet file. Everything here may throw, as Parquet's
// library does.
#ifndef SERVER_DATA_PARQUET_COLUMN_H_
#define SERVER_DATA_PARQUET_COLUMN_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "common/types/column.h"
#include "server/data/table_file.h"

namespace parquet {
class ColumnDescriptor;
class ColumnReader;
}  // namespace parquet

namespace insitu {

// Of a column that is not nested.
ColumnKind KindOf(const parquet::ColumnDescriptor& column);

// Decodes up to `count` cells into `cells`, from row `at`, and returns how
// many. It stops at the end of a page, and gives none at the end of the reader.
absl::StatusOr<int64_t> DecodeCells(parquet::ColumnReader& reader,
                                    int64_t count, Cells& cells, int64_t at);

}  // namespace insitu

#endif  // SERVER_DATA_PARQUET_COLUMN_H_
