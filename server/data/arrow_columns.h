#ifndef SERVER_DATA_ARROW_COLUMNS_H_
#define SERVER_DATA_ARROW_COLUMNS_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "arrow/type_fwd.h"
#include "common/types/value.h"
#include "server/data/table_file.h"

namespace insitu {

ColumnKind KindOf(const arrow::DataType& type);

// Fills `cells` from a valid array of a kind other than kNull and kUnsupported.
// Returns false if a value is out of its kind's range.
bool CellsFromArray(const arrow::Array& array, Cells& cells);

// The type that `arrow_type` names, if it is a plain one of the column's kind.
// Otherwise the widest of that kind.
absl::StatusOr<std::shared_ptr<arrow::DataType>> ArrowTypeOf(
    const ColumnSchema& column);

// Appends rows of a column that has passed PrepareTable to a builder of its
// ArrowTypeOf(). Fails if that type cannot hold a value exactly.
absl::Status AppendToBuilder(const Column& column, int64_t first, int64_t rows,
                             arrow::ArrayBuilder& builder);

}  // namespace insitu

#endif  // SERVER_DATA_ARROW_COLUMNS_H_
